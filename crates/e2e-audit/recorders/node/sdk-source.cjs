// Makes the SDK's own module hand its client to the recorder, whichever loader runs it.

const SDK_FILE = /@modelcontextprotocol[\\/](sdk|client)[\\/]dist[\\/].*\.[cm]?js$/;
const CLIENT_CLASS = /^(?:(?:export )?class Client |var Client = class)/m;

/**
 * Gives `source`, with one more line if it defines the client.
 * @template Source
 * @param {unknown} file Its path or URL.
 * @param {Source} source
 */
function withHandOver(file, source) {
  const isClient = SDK_FILE.test(String(file)) && CLIENT_CLASS.test(String(source));
  return isClient ? `${source}\n;globalThis.__tidytest?.wrap({ Client });\n` : source;
}

module.exports = { withHandOver };
