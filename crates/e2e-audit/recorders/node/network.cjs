// Keeps the recorder's own requests from reaching anything but the server under test, and the local
// servers that the suite itself has connected to.

const { Socket } = require("node:net");

/** @type {Set<string>} */
const reached = new Set();
const LOCAL = /^(localhost:|127\.|::1:|0\.0\.0\.0:|[/\\])/;
/** @type {Set<{ host?: string, wasBreached: boolean }>} */
const fences = new Set();
const { connect } = Socket.prototype;

/** @param {unknown[]} args Those of `connect`, which `net.connect` passes in one array. */
function address(args) {
  const [first, second] = Array.isArray(args[0]) ? args[0] : args;
  const { path, host, port } = typeof first === "object" ? (first ?? {}) : { path: undefined, port: first, host: second };
  return String(path || `${typeof host === "string" ? host : "localhost"}:${port}`);
}

/** @param {unknown[]} args */
Socket.prototype.connect = function (...args) {
  const wanted = address(args);
  const isAllowed = (/** @type {{ host?: string }} */ { host }) => reached.has(wanted) && (LOCAL.test(wanted) || wanted.startsWith(`${host}:`));
  if ([...fences].every(isAllowed)) {
    reached.add(wanted);
    return Reflect.apply(connect, this, args);
  }
  for (const fence of fences) fence.wasBreached = true;
  const error = Object.assign(new Error(`e2e-audit keeps its listing from reaching ${wanted}`), { code: "ECONNREFUSED" });
  // While a socket is connecting, its writes wait.
  Object.assign(this, { connecting: true });
  void Promise.resolve().then(() => this.destroy(error));
  return this;
};

/**
 * Refuses each other address while `work` runs, and tells whether none was asked for.
 * @param {string | undefined} host The server's, if it is reached over HTTP.
 * @param {() => Promise<unknown>} work
 */
async function fenced(host, work) {
  const fence = { host, wasBreached: false };
  fences.add(fence);
  await work().finally(() => fences.delete(fence));
  return !fence.wasBreached;
}

module.exports = { fenced };
