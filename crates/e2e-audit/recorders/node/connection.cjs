// What one client has called and has learnt of its server, and the lines that say so.

const { argumentNames } = require("./schema.cjs");
const { maskUri } = require("./secrets.cjs");

/** @typedef {import("@modelcontextprotocol/sdk/client/index.js").Client} Client */
/** @typedef {keyof typeof LISTS} List */
/** @typedef {{ name: string, uri: string, uriTemplate: string, arguments?: { name: string }[], inputSchema?: unknown }} Entry */
/** @typedef {{ name?: string, uri?: string, arguments?: object, taskId?: string, cursor?: string | null, ref?: { name?: string, uri?: string }, argument?: { name: string } }} Params */
/** @typedef {{ isError?: boolean, resultType?: string, taskId?: string, task?: { taskId?: string }, result?: Result, nextCursor?: string | null } & { [key in List]?: Entry[] }} Result */

const SETUP = { surface: "individual", mode: "default" };
// Each list's key in a result, with its method, its capability and the key of an entry's name.
const LISTS = /** @type {const} */ ({
  tools: ["tools/list", "tools", "name"],
  prompts: ["prompts/list", "prompts", "name"],
  resources: ["resources/list", "resources", "uri"],
  resourceTemplates: ["resources/templates/list", "resources", "uriTemplate"],
});
const KEYS = /** @type {List[]} */ (Object.keys(LISTS));
// A line holds at most 1 MiB, and the audit unites a session's lines.
const ENTRIES_PER_LINE = 100;
// The label of a server that gives no `serverInfo`.
const UNNAMED = "(unnamed)";

/** @param {string | null | undefined} cursor */
const isCursor = (cursor) => cursor !== undefined && cursor !== null;

/** What one client has learnt of its server. */
class Connection {
  /** Empty where the server gives none. */
  name = "";
  /** @type {ReturnType<Client["getServerCapabilities"]>} */
  capabilities;
  /** @type {Record<List, Map<string, string[]>>} Each entry's name, with the names of its arguments. */
  lists = { tools: new Map(), prompts: new Map(), resources: new Map(), resourceTemplates: new Map() };
  /** @type {Set<List>} The lists that were read to their ends. */
  complete = new Set();
  /** @type {Set<string>} Each list and cursor that its first page has led to, through pages that were all noted. */
  #cursors = new Set();
  /** Whether the server has said since then that a list changed. */
  hasChanged = false;
  /** @type {Map<string | undefined, Call>} The calls that wait for a task, by its id. */
  tasks = new Map();
  /** @type {{ code: unknown, message: string }[]} The errors that the server sent, until a request claims them. */
  errors = [];
  /** @type {Result | undefined} The last result with a null `nextCursor`, which the SDK may refuse as invalid. */
  lastPage;
  inFlight = 0;
  /** @type {import("./recorder.cjs").Attempt | undefined} The last test that used it, or none for a set-up. */
  user;
  /** @type {typeof fetch | undefined} The global `fetch` at its last use, which may be a mock. */
  fetch;
  /** @type {Promise<unknown> | undefined} */
  closing;
  isClosed = false;

  /** The name by which calls refer to the session. It is empty until the handshake is over. */
  get label() {
    return this.name || (this.capabilities ? UNNAMED : "");
  }

  /** The lists that the server declares, and that are not known or have changed. */
  missingLists() {
    return KEYS.filter((key) => this.capabilities?.[LISTS[key][1]] && (this.hasChanged || !this.complete.has(key)));
  }

  /**
   * @param {List} key
   * @param {Result} page
   */
  learn(key, page) {
    for (const entry of page[key] ?? []) {
      const names = entry.arguments?.map(({ name }) => name) ?? argumentNames(entry.inputSchema);
      this.lists[key].set(entry[LISTS[key][2]], names);
    }
  }

  /**
   * Notes that the page at `cursor` was read. An empty cursor is a cursor like any other.
   * @param {List} key
   * @param {Params["cursor"]} cursor
   * @param {Result["nextCursor"]} following
   */
  turnPage(key, cursor, following) {
    // A test may ask for the last page alone, which says nothing of those before it.
    if (isCursor(cursor) && !this.#cursors.has(`${key} ${cursor}`)) return;
    if (isCursor(following)) this.#cursors.add(`${key} ${following}`);
    else this.complete.add(key);
  }

  /**
   * Whether the server sent `error`. The SDK's own errors use the same class and some of the same codes.
   * @param {unknown} error
   */
  claimError(error) {
    const { code, message } = /** @type {{ code?: unknown, message?: string }} */ (error ?? {});
    const index = this.errors.findIndex((sent) => sent.code === code && String(message).includes(sent.message));
    return index >= 0 && this.errors.splice(index, 1).length > 0;
  }

  /**
   * Gives `uri` without its secrets. Listed ones are numbered, since they may differ only there.
   * @param {string} uri
   */
  uriName(uri) {
    const name = maskUri(uri);
    if (name === uri || !this.lists.resources.has(uri)) return name;
    const alike = [...this.lists.resources.keys()].filter((other) => maskUri(other) === name);
    return `${name}#${alike.sort().indexOf(uri) + 1}`;
  }

  lines() {
    const { tools, prompts, resources, resourceTemplates } = this.lists;
    const uris = [...resources.keys()].map((uri) => this.uriName(uri));
    const templates = [...resourceTemplates.keys()];
    const completions = [
      ...[...prompts].flatMap(([prompt, names]) => names.map((name) => `${prompt} ${name}`)),
      ...templates.flatMap((text) => [...text.matchAll(/[{,][+#./;?&]?([\w.%]+)/g)].map(([, name]) => `${maskUri(text)} ${name}`)),
    ];
    const served = {
      tools: [...tools.keys()],
      tool_arguments: [...tools].map(([tool, names]) => ({ tool, names })),
      prompts: [...prompts.keys()],
      resources: uris,
      resource_templates: templates.map(maskUri),
      completions: this.capabilities?.completions ? completions : [],
      subscribable_kinds: this.capabilities?.resources?.subscribe ? [...uris, ...templates.map(maskUri)] : [],
    };
    const parts = Object.entries(served).flatMap(([key, entries]) =>
      Array.from({ length: Math.ceil(entries.length / ENTRIES_PER_LINE) }, (_, part) => ({
        [key]: entries.slice(part * ENTRIES_PER_LINE, (part + 1) * ENTRIES_PER_LINE),
      })),
    );
    const incomplete = this.missingLists().some((key) => !this.complete.has(key));
    const session = { ...SETUP, label: this.label, server: this.name, idle: true, incomplete };
    return this.label ? (parts.length > 0 ? parts : [{}]).map((part) => ({ ...session, ...part })) : [];
  }
}

/** One request. It keeps no argument's value. */
class Call {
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
    this.name = ref ? `${ref.name ?? maskUri(String(ref.uri))} ${argument?.name}` : String(name);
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
    return { ...SETUP, session: connection.label, method, ...subject, arguments: this.arguments, outcome };
  }
}

module.exports = { Call, Connection, KEYS, LISTS, isCursor };
