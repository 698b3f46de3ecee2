// Wraps the official SDK's client, to note what it calls and what its server lists.

/** @typedef {import("@modelcontextprotocol/sdk/client/index.js").Client} Client */
/** @typedef {{ name: string, uri: string, uriTemplate: string, arguments?: { name: string }[], inputSchema?: { properties?: object } }} Entry */
/** @typedef {{ name?: string, uri?: string, arguments?: object, taskId?: string, ref?: { name?: string, uri?: string }, argument?: { name: string } }} Params */
/** @typedef {{ isError?: boolean, resultType?: string, taskId?: string, task?: { taskId?: string }, result?: Result } & { [key in keyof typeof LISTS]?: Entry[] }} Result */

const SETUP = { surface: "individual", mode: "default" };
const CALLS = ["tools/call", "resources/read", "prompts/get", "completion/complete", "resources/subscribe"];
// Each list's key in a result, with its method, its capability and the key of an entry's name.
const LISTS = /** @type {const} */ ({
  tools: ["listTools", "tools", "name"],
  prompts: ["listPrompts", "prompts", "name"],
  resources: ["listResources", "resources", "uri"],
  resourceTemplates: ["listResourceTemplates", "resources", "uriTemplate"],
});
const KEYS = /** @type {(keyof typeof LISTS)[]} */ (Object.keys(LISTS));
const METHOD_NOT_FOUND = -32601;
const LISTING_MS = 5000;
// A line holds at most 1 MiB, and the audit unites a session's lines.
const ENTRIES_PER_LINE = 100;
// Taken now, since a test may fake the timers.
const { setTimeout, clearTimeout } = globalThis;

/** @param {string} uri */
const hidePassword = (uri) => uri.replace(/^([^/]*\/\/[^/?#:]*):(?!\{)[^/?#]*@/, "$1:*@");
/** @param {string} uri */
const redact = (uri) => hidePassword(uri).replace(/[?#].*/s, (query) => query.replace(/=[^&]*/g, "=*"));

/** What one client has learnt of its server. */
class Connection {
  name = "";
  /** @type {ReturnType<Client["getServerCapabilities"]>} */
  capabilities;
  /** @type {Record<keyof typeof LISTS, Map<string, Entry>>} */
  lists = { tools: new Map(), prompts: new Map(), resources: new Map(), resourceTemplates: new Map() };
  /** @type {Map<string | undefined, Call>} The calls that wait for a task, by its id. */
  tasks = new Map();
  inFlight = 0;
  hasLostCall = false;
  isListed = false;
  /** @type {Promise<unknown> | undefined} */
  closing;

  /** @param {Result} page */
  learn(page) {
    for (const key of KEYS) for (const entry of page[key] ?? []) this.lists[key].set(entry[LISTS[key][2]], entry);
  }

  /**
   * Gives `uri` without its secrets. Listed ones are numbered, since they may differ only there.
   * @param {string} uri
   */
  uriName(uri) {
    const name = redact(uri);
    if (name === uri || !this.lists.resources.has(uri)) return name;
    const alike = [...this.lists.resources.keys()].filter((other) => redact(other) === name);
    return `${name}#${alike.sort().indexOf(uri) + 1}`;
  }

  lines() {
    const { tools, prompts, resources, resourceTemplates } = this.lists;
    const uris = [...resources.keys()].map((uri) => this.uriName(uri));
    const templates = [...resourceTemplates.keys()].map(hidePassword);
    const completions = [
      ...[...prompts].flatMap(([name, prompt]) => (prompt.arguments ?? []).map((one) => `${name} ${one.name}`)),
      ...templates.flatMap((text) => [...text.matchAll(/[{,][+#./;?&]?([\w.%]+)/g)].map(([, name]) => `${text} ${name}`)),
    ];
    const served = {
      tools: [...tools.keys()],
      tool_arguments: [...tools].map(([tool, entry]) => ({ tool, names: Object.keys(entry.inputSchema?.properties ?? {}) })),
      prompts: [...prompts.keys()],
      resources: uris,
      resource_templates: templates,
      completions: this.capabilities?.completions ? completions : [],
      subscribable_kinds: this.capabilities?.resources?.subscribe ? [...uris, ...templates] : [],
    };
    const parts = Object.entries(served).flatMap(([key, entries]) =>
      Array.from({ length: Math.ceil(entries.length / ENTRIES_PER_LINE) }, (_, part) => ({
        [key]: entries.slice(part * ENTRIES_PER_LINE, (part + 1) * ENTRIES_PER_LINE),
      })),
    );
    const session = { ...SETUP, label: this.name, server: this.name, idle: true, incomplete: !this.isListed };
    return this.name ? (parts.length > 0 ? parts : [{}]).map((part) => ({ ...session, ...part })) : [];
  }
}

/** One request. It keeps no argument's value. */
export class Call {
  outcome = "transport_error";

  /**
   * @param {Connection} connection
   * @param {string} method
   * @param {Params} params
   */
  constructor(connection, method, { name, uri, arguments: given, ref, argument }) {
    this.connection = connection;
    this.method = method;
    this.arguments = typeof given === "object" ? Object.keys(given ?? {}).sort() : [];
    this.uri = uri === undefined ? uri : String(uri);
    this.name = ref ? `${ref.name ?? hidePassword(String(ref.uri))} ${argument?.name}` : String(name);
  }

  /** @param {Result} result */
  answer(result) {
    const task = (result.task ?? result).taskId;
    if (task) this.connection.tasks.set(task, this);
    const final = result.isError ? "tool_error" : "ok";
    this.outcome = task ? "task" : result.resultType === "input_required" ? "input_required" : final;
  }

  line() {
    const { connection, method, outcome, uri } = this;
    const subject = { [method === "tools/call" ? "tool" : "target"]: uri === undefined ? this.name : connection.uriName(uri) };
    return { ...SETUP, session: connection.name, method, ...subject, arguments: this.arguments, outcome };
  }
}

/** Every client of this worker. */
export class Clients {
  /** @type {((call: Call) => void) | undefined} */
  onCall;
  /** @type {Map<Client, Connection>} */
  #open = new Map();
  /** @type {Set<Connection>} */
  #connections = new Set();
  /** @type {WeakSet<Client>} */
  #wrapped = new WeakSet();

  /** @param {{ Client: { prototype: Client } }} sdk */
  wrap(sdk) {
    // A mock of the SDK has no server behind it.
    const prototype = "Client" in sdk && !("mock" in sdk.Client) ? sdk.Client.prototype : undefined;
    if (!prototype?.request || !prototype.getServerVersion || this.#wrapped.has(prototype)) return;
    this.#wrapped.add(prototype);
    const { connect, request, close } = prototype;
    const [connection, note, listAll] = [this.#connection.bind(this), this.#note.bind(this), this.#listAll.bind(this)];
    const open = this.#open;
    prototype.connect = async function (...args) {
      open.delete(this);
      await connect.apply(this, args);
      connection(this);
    };
    prototype.request = function (message, ...rest) {
      // To the test, a client is closed from its call of `close` on.
      const closing = String(message?.method).endsWith("/list") ? undefined : open.get(this)?.closing;
      const send = () => request.call(this, message, ...rest);
      const answer = closing?.then(send, send) ?? send();
      const params = /** @type {Params} */ (message?.params ?? {});
      const noted = note(connection(this), message?.method, params, /** @type {Promise<Result>} */ (answer));
      return /** @type {never} */ (noted);
    };
    // Lists at the last moment, when a test can least be disturbed by it.
    prototype.close = function () {
      const finish = () => {
        open.delete(this);
        return close.call(this);
      };
      const [known, closing] = [open.get(this), listAll(this)?.then(finish)];
      if (known) known.closing = closing;
      return closing ?? finish();
    };
  }

  async takeSessionLines() {
    await Promise.all([...this.#open.keys()].flatMap((client) => this.#listAll(client) ?? []));
    const lines = [...this.#connections].flatMap((connection) => connection.lines());
    this.#connections = new Set(this.#open.values());
    return [...new Map(lines.map((line) => [JSON.stringify(line), line])).values()];
  }

  /** @param {Client} client */
  #connection(client) {
    const connection = this.#open.get(client) ?? new Connection();
    this.#open.set(client, connection);
    this.#connections.add(connection);
    connection.name = client.getServerVersion()?.name ?? connection.name;
    connection.capabilities = client.getServerCapabilities() ?? connection.capabilities;
    return connection;
  }

  /**
   * @param {Connection} connection
   * @param {string} method
   * @param {Params} params
   * @param {Promise<Result>} answer
   */
  async #note(connection, method, params, answer) {
    const call = CALLS.includes(method) ? new Call(connection, method, params) : undefined;
    if (call) this.onCall?.(call);
    connection.inFlight += 1;
    try {
      const result = await answer;
      call?.answer(result);
      if (/^(tools|prompts|resources).*\/list$/.test(method)) connection.learn(result);
      const final = method === "tasks/result" ? result : method === "tasks/get" && result.result;
      if (final) connection.tasks.get(params.taskId)?.answer(final);
      return result;
    } catch (error) {
      // The SDK's own errors have no number, or that of a lost connection or a timeout.
      const { code } = /** @type {{ code?: unknown }} */ (error ?? {});
      const isAnswer = typeof code === "number" && code < 0 && code !== -32000 && code !== -32001;
      if (call && isAnswer) call.outcome = "protocol_error";
      connection.hasLostCall ||= !isAnswer;
      throw error;
    } finally {
      connection.inFlight -= 1;
    }
  }

  /** @param {Client} client */
  #listAll(client) {
    const connection = this.#open.get(client);
    // A test may close a client to end a call, which must then not get its answer.
    if (!connection?.capabilities || connection.inFlight > 0 || !client.transport) return undefined;
    // A server that left a call unanswered may not answer now, so it is asked only if it must be.
    const isKnown = [...this.#connections].some(({ name, isListed }) => isListed && name === connection.name);
    if (connection.hasLostCall && isKnown) return undefined;
    /** @type {Client} A test may spy on the client's own methods. */
    const prototype = Object.getPrototypeOf(client);
    // A cursor that comes again would never end.
    const cursors = new Set();
    const lists = KEYS.filter((key) => connection.capabilities?.[LISTS[key][1]]).map(async (key) => {
      /** @type {(params?: { cursor: string }) => Promise<{ nextCursor?: string }>} */
      const read = prototype[LISTS[key][0]];
      for (let page = await read.call(client); ; page = await read.call(client, { cursor: page.nextCursor })) {
        connection.learn(/** @type {Result} */ (page));
        if (!page.nextCursor || cursors.has(key + page.nextCursor)) return;
        cursors.add(key + page.nextCursor);
      }
    });
    return new Promise((done) => {
      const timer = setTimeout(done, LISTING_MS);
      void Promise.allSettled(lists).then((ends) => {
        // One capability covers resources and templates, and a server may have one list.
        connection.isListed ||= ends.every((end) => end.status === "fulfilled" || end.reason?.code === METHOD_NOT_FOUND);
        done(clearTimeout(timer));
      });
    });
  }
}
