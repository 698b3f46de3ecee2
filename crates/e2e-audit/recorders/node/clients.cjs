// Wraps the official SDK's client, to note what it calls and what its server lists.

const { Call, Connection, KEYS, LISTS, isCursor } = require("./connection.cjs");
const { fenced } = require("./network.cjs");

/** @typedef {import("./connection.cjs").Client} Client */
/** @typedef {import("./connection.cjs").Params} Params */
/** @typedef {import("./connection.cjs").Result} Result */
/** @typedef {import("./recorder.cjs").Attempt} Attempt */
/** @typedef {(message: { method?: string, result?: Result, error?: { code: unknown, message: string } }, ...rest: unknown[]) => unknown} Receiver */
/** @typedef {{ resourceSubscriptions?: string[] }} Filter */
/** @typedef {(this: Client, filter?: Filter, ...rest: unknown[]) => Promise<{ honoredFilter?: Filter }>} Listen */
/**
 * @typedef {object} Tests What the clients need to know of the tests.
 * @property {(call: InstanceType<typeof Call>) => void} onCall
 * @property {() => Attempt | undefined} current
 * @property {() => boolean} mayList Whether the caller is a test or its set-up, and no clean-up.
 * @property {() => boolean} runsAlone Whether at most one test is running.
 */

const CALLS = new Set(["tools/call", "resources/read", "prompts/get", "completion/complete", "resources/subscribe"]);
const METHOD_NOT_FOUND = -32601;
const LISTING_MS = 5000;
// A list that is longer than this is taken to have no end.
const MOST_PAGES = 10_000;
// A schema that takes anything, for either major version of the SDK. `listTools` would not do: it
// makes the client check each later result against the tool's output schema.
const ANY_RESULT = {
  safeParse: (/** @type {unknown} */ data) => ({ success: true, data }),
  "~standard": { version: 1, vendor: "tidytest", validate: (/** @type {unknown} */ value) => ({ value }) },
};
// Taken now, since a test may fake the timers.
const { setTimeout, clearTimeout } = require("node:timers");

/** Every client of one process, or of one sandbox. */
class Clients {
  /** @type {Map<Client, InstanceType<typeof Connection>>} */
  #open = new Map();
  /** @type {Set<InstanceType<typeof Connection>>} */
  #connections = new Set();
  /** @type {WeakMap<Client, Client["request"]>} The SDK's own method, for each prototype. */
  #requests = new WeakMap();
  /** @type {Set<string>} The servers that left a request unanswered. */
  #silent = new Set();
  #tests;
  #scope;

  /**
   * @param {Tests} tests
   * @param {{ fetch: typeof fetch }} scope The tests' global object.
   */
  constructor(tests, scope) {
    this.#tests = tests;
    this.#scope = scope;
  }

  /** @param {{ Client: { prototype: Client } }} sdk */
  wrap(sdk) {
    // A mock of the SDK has no server behind it.
    const prototype = "Client" in sdk && !("mock" in sdk.Client) ? sdk.Client.prototype : undefined;
    if (!prototype?.request || !prototype.getServerVersion || this.#requests.has(prototype)) return;
    const { connect, request, close } = prototype;
    this.#requests.set(prototype, request);
    const [use, note, open] = [this.#use.bind(this), this.#note.bind(this), this.#open];
    const [listAndClose, wrapTransports] = [this.#listAndClose.bind(this), this.#wrapTransports.bind(this)];

    prototype.connect = async function (...args) {
      open.delete(this);
      await connect.apply(this, args);
      use(this);
      wrapTransports(this);
    };
    prototype.request = function (message, ...rest) {
      // To the test, a client is closed from its call of `close` on.
      const send = () => request.call(this, message, ...rest);
      const answer = open.get(this)?.closing?.then(send, send) ?? send();
      const params = /** @type {Params} */ (message?.params ?? {});
      return /** @type {never} */ (note(use(this), message?.method, params, /** @type {Promise<Result>} */ (answer)));
    };
    prototype.close = function () {
      return listAndClose(this, () => {
        open.delete(this);
        return close.call(this);
      });
    };
    this.#wrapListen(prototype);
    const receivers = /** @type {Record<string, Receiver>} */ (/** @type {unknown} */ (prototype));
    for (const name of ["_onresponse", "_onnotification"].filter((one) => one in receivers)) {
      const receive = receivers[name];
      /** @this {Client} */
      receivers[name] = function (message, ...rest) {
        const connection = open.get(this);
        if (message.error) connection?.errors.push(message.error);
        if (connection && message.result?.nextCursor === null) connection.lastPage = message.result;
        if (connection && message.method?.endsWith("/list_changed")) connection.hasChanged = true;
        return receive.call(this, message, ...rest);
      };
    }
  }

  /**
   * A test may also end a session by closing the transport or, in memory, the server's end of it.
   * @param {Client} client
   */
  #wrapTransports(client) {
    const { transport } = client;
    for (const end of [transport, transport && Reflect.get(transport, "_otherTransport")]) {
      // A test's spy must stay where the test put it.
      if (typeof end?.close !== "function" || Object.hasOwn(end, "close")) continue;
      const value = (/** @type {unknown[]} */ ...args) => {
        const close = () => Object.getPrototypeOf(end).close.apply(end, args);
        return client.transport === transport ? this.#listAndClose(client, close) : close();
      };
      Reflect.defineProperty(end, "close", { value, writable: true, configurable: true });
    }
  }

  /**
   * Calls `close` once the server has been listed, if it is still to be.
   * @param {Client} client
   * @param {() => Promise<void>} close
   */
  #listAndClose(client, close) {
    const connection = this.#open.get(client);
    // One `close` calls the next, which must not wait for it.
    if (!connection || connection.isClosed) return close();
    const finish = () => {
      connection.isClosed = true;
      return close();
    };
    const listing = connection.closing ?? (this.#tests.mayList() ? this.#list(client) : undefined);
    const closing = listing?.then(finish, finish);
    connection.closing = closing;
    return closing ?? finish();
  }

  /**
   * Notes `subscriptions/listen`, which does not pass through `request`, as one call for each URI.
   * @param {Client & { listen?: Listen }} prototype Only the SDK's second major version has the method.
   */
  #wrapListen(prototype) {
    const { listen } = prototype;
    if (!listen) return;
    const [use, tests] = [this.#use.bind(this), this.#tests];
    prototype.listen = async function (filter, ...rest) {
      const uris = filter?.resourceSubscriptions;
      if (!Array.isArray(uris)) return listen.call(this, filter, ...rest);
      const connection = use(this);
      const calls = uris.map((uri) => new Call(connection, "subscriptions/listen", { uri }));
      for (const call of calls) tests.onCall(call);
      const answer = (/** @type {unknown[]} */ honoured) => {
        for (const call of calls) call.outcome = honoured.includes(call.uri) ? "ok" : "protocol_error";
      };
      try {
        const subscription = await listen.call(this, filter, ...rest);
        answer(subscription.honoredFilter?.resourceSubscriptions ?? []);
        return subscription;
      } catch (error) {
        if (connection.claimError(error)) answer([]);
        throw error;
      }
    };
  }

  /**
   * Lists the servers that `attempt` or its set-up used. Its body has just ended, so its assertions
   * are over and its mocks are still in force.
   * @param {Attempt} attempt
   */
  async listFor(attempt) {
    for (const [client, connection] of this.#open) {
      if ((connection.user ??= attempt) === attempt && !connection.closing) await this.#list(client);
    }
  }

  takeSessionLines() {
    const lines = [...this.#connections].flatMap((connection) => connection.lines());
    this.#connections = new Set();
    return [...new Map(lines.map((line) => [JSON.stringify(line), line])).values()];
  }

  /** @param {Client} client */
  #use(client) {
    const connection = this.#open.get(client) ?? new Connection();
    this.#open.set(client, connection);
    this.#connections.add(connection);
    connection.name = client.getServerVersion()?.name ?? connection.name;
    connection.capabilities = client.getServerCapabilities() ?? connection.capabilities;
    [connection.user, connection.fetch] = [this.#tests.current(), this.#scope.fetch];
    return connection;
  }

  /**
   * @param {InstanceType<typeof Connection>} connection
   * @param {string} method
   * @param {Params} params
   * @param {Promise<Result>} answer
   */
  async #note(connection, method, params, answer) {
    const call = CALLS.has(method) ? new Call(connection, method, params) : undefined;
    if (call) this.#tests.onCall(call);
    connection.inFlight += 1;
    try {
      const result = await answer;
      call?.answer(result);
      for (const key of KEYS.filter((one) => LISTS[one][0] === method)) {
        connection.learn(key, result);
        connection.turnPage(key, params.cursor, result.nextCursor);
      }
      const final = method === "tasks/result" ? result : method === "tasks/get" && result.result;
      if (final) connection.tasks.get(params.taskId)?.answer(final);
      return result;
    } catch (error) {
      if (!connection.claimError(error)) this.#silent.add(connection.label);
      else if (call) call.outcome = "protocol_error";
      throw error;
    } finally {
      connection.inFlight -= 1;
    }
  }

  /**
   * Reads the lists that the suite has not asked for, if there are any and the server can be asked.
   * @param {Client} client
   */
  #list(client) {
    const connection = this.#open.get(client);
    const keys = connection?.missingLists() ?? [];
    // A test may close a client to end a call, which must then not get its answer.
    if (!connection || keys.length === 0 || connection.inFlight > 0 || !client.transport) return undefined;
    // A server that left a request unanswered may not answer now, so it is asked only if it must be.
    const isKnown = (/** @type {typeof connection} */ other) => other.label === connection.label && other.missingLists().length === 0;
    if (this.#silent.has(connection.label) && [...this.#connections].some(isKnown)) return undefined;

    /** @type {typeof keys} */
    const read = [];
    const deadline = { hasPassed: false };
    // One at a time, so that an HTTP client needs no more connections than it has.
    const readEach = async () => {
      for (const key of keys) {
        if (await this.#readPages(client, connection, key, deadline).catch(() => false)) read.push(key);
      }
    };
    const readAll = () =>
      new Promise((done) => {
        const timer = setTimeout(() => {
          deadline.hasPassed = true;
          done(this.#silent.add(connection.label));
        }, LISTING_MS);
        void readEach().then(() => done(clearTimeout(timer)));
      });
    const host = Reflect.get(client.transport, "_url")?.hostname;
    // Beside other tests, the fence would refuse their connections too.
    const isWhole = this.#tests.runsAlone() ? this.#withFetch(connection.fetch, () => fenced(host, readAll)) : readAll().then(() => true);
    return isWhole.then((stayedInside) => {
      if (stayedInside) for (const key of read) connection.complete.add(key);
      connection.hasChanged = false;
    });
  }

  /**
   * Runs `work` with `fetch` as the global one, since a test may have put the real one back by now.
   * @param {typeof globalThis.fetch | undefined} fetch
   * @param {() => Promise<boolean>} work
   */
  #withFetch(fetch, work) {
    const now = this.#scope.fetch;
    if (!fetch || fetch === now) return work();
    Reflect.set(this.#scope, "fetch", fetch);
    return work().finally(() => Reflect.set(this.#scope, "fetch", now));
  }

  /**
   * Asks for each page, and tells whether it reached the last one.
   * @param {Client} client
   * @param {InstanceType<typeof Connection>} connection
   * @param {import("./connection.cjs").List} key
   * @param {{ hasPassed: boolean }} deadline Once it has, the test's mocks are gone, so nothing more is asked.
   */
  async #readPages(client, connection, key, deadline) {
    let prototype = Object.getPrototypeOf(client);
    while (!this.#requests.has(prototype)) prototype = Object.getPrototypeOf(prototype);
    const request = /** @type {Function} */ (this.#requests.get(prototype));
    const [method, , nameKey] = LISTS[key];
    /** @type {Set<string>} */
    const seen = new Set();
    /** @type {Params | undefined} */
    let params;
    try {
      while (seen.size < MOST_PAGES && !deadline.hasPassed) {
        connection.lastPage = undefined;
        /** @type {Result} */
        const page = await request.call(client, { method, params }, ANY_RESULT).catch((/** @type {unknown} */ error) => {
          if (connection.lastPage?.[key]) return connection.lastPage;
          throw error;
        });
        connection.learn(key, page);
        if (!isCursor(page.nextCursor)) return true;
        // A server that keeps the position itself may repeat a cursor, but never a whole page.
        const content = JSON.stringify([page.nextCursor, page[key]?.map((entry) => entry[nameKey])]);
        if (seen.has(content)) return false;
        seen.add(content);
        params = { cursor: page.nextCursor };
      }
      return false;
    } catch (error) {
      // One capability covers resources and templates, and a server may have only one of the lists.
      const { code } = /** @type {{ code?: unknown }} */ (error ?? {});
      return connection.claimError(error) && code === METHOD_NOT_FOUND && !params;
    }
  }
}

module.exports = { Clients };
