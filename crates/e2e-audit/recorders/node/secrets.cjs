// Masks the secrets in URIs. The Rust and Python versions use the same patterns.

const URI = /[a-zA-Z][\w+.-]*:\/\/[^\s<>`]*[^\s<>`"'\]),.;:]/g;
const USER = /:\/\/(?:[^/?#\s]*|[^/?#:[\s]+:\d*[^\d/?#\s][^@\s]*)@/g;
const QUERY = /\{?[?#].*/s;
const PARAMETER = /\{[?&#][\w,*]+\}|[?&#][^&#=]*=\{\w+\}|([?&#][^&#=]*=)(?:[^&#{]|\{[^&])*|([?&])[^&#={]+/g;

/**
 * Puts `*` in place of the user part and of each value in the query. A template's variables stay.
 * @param {string} uri
 */
function maskUri(uri) {
  const mask = (/** @type {string} */ query) =>
    query.replace(PARAMETER, (whole, name, mark) => (name || mark ? `${name || mark}*` : whole));
  return uri.replace(USER, "://*@").replace(QUERY, mask);
}

/**
 * Masks each URI in `text`.
 * @param {string} text
 */
const maskText = (text) => text.replace(URI, maskUri);

module.exports = { maskUri, maskText };
