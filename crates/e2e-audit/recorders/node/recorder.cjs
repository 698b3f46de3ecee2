// Gives each MCP call its test and that test's verdict. vitest, jest and node:test share it.

const { AsyncLocalStorage } = require("node:async_hooks");

const { Clients } = require("./clients.cjs");
const { maskText } = require("./secrets.cjs");
const { writeShard } = require("./shard.cjs");

/**
 * @typedef {object} Attempt One try at one test.
 * @property {string} name
 * @property {() => "passed" | "failed" | "skipped"} status It is final once the attempt has ended.
 * @property {boolean} [isCleaningUp] Whether its body is over.
 */
/** @typedef {{ call: InstanceType<typeof import("./connection.cjs").Call>, owners: Attempt[], purpose: string }} Owned */

/** @type {AsyncLocalStorage<Attempt>} The test from whose body the running code descends. */
const origin = new AsyncLocalStorage();

class Recorder {
  /** Tells whether a hook runs that follows a whole group of tests, such as `afterAll`. */
  isTearingDown = () => false;
  /** @type {Set<Attempt>} */
  #running = new Set();
  /** @type {Attempt[]} */
  #attempts = [];
  /** @type {Owned[]} */
  #calls = [];
  /** @type {Owned[]} The calls of a set-up such as `beforeAll`, which go to the test that follows it. */
  #early = [];
  #clients;
  #hasClient = false;

  /** @param {typeof globalThis} scope The tests' global object. The SDK's module finds the recorder there. */
  constructor(scope) {
    const tests = {
      onCall: this.#keep.bind(this),
      current: () => this.#owners()[0] ?? (this.isTearingDown() ? this.#attempts.at(-1) : undefined),
      mayList: () => this.#owners().every((one) => this.#running.has(one)) && !this.#isCleanUp(),
      // A subtest runs inside its parent.
      runsAlone: () => [...this.#running].every((one, _, all) => all.at(-1)?.name.startsWith(one.name)),
    };
    this.#clients = new Clients(tests, scope);
    Object.defineProperty(scope, "__tidytest", { value: this, configurable: true });
  }

  /** @param {Parameters<InstanceType<typeof Clients>["wrap"]>[0]} sdk A module that may export `Client`. */
  wrap(sdk) {
    this.#hasClient = true;
    this.#clients.wrap(sdk);
  }

  /**
   * Called before a test's own hooks.
   * @param {Attempt} attempt
   */
  begin(attempt) {
    this.#calls.push(...this.#early.splice(0).map((early) => ({ ...early, owners: [attempt] })));
    this.#running.add(attempt);
    this.#attempts.push(attempt);
  }

  /**
   * Runs the test's body. What it starts stays its own, even after a timeout.
   * @template T
   * @param {Attempt} attempt
   * @param {() => T} body
   */
  runBody(attempt, body) {
    // Following the context slows every promise on older versions of Node.
    return this.#hasClient ? origin.run(attempt, body) : body();
  }

  /**
   * Called after the test's body, and before the hooks that end its mocks.
   * @param {Attempt} attempt
   */
  async endBody(attempt) {
    if (this.#running.has(attempt) && !attempt.isCleaningUp) await this.#clients.listFor(attempt);
    attempt.isCleaningUp = true;
  }

  /** @param {Attempt} attempt */
  end(attempt) {
    this.#running.delete(attempt);
  }

  /** Whether a set-up has made calls that no test has yet. */
  hasSetUpCalls() {
    return this.#early.length > 0;
  }

  /** Called when a set-up has failed. Its calls earn nothing. */
  failSetUp() {
    this.#calls.push(...this.#early.splice(0));
  }

  /** @param {import("./shard.cjs").Narrowing} narrowing */
  write(narrowing) {
    this.failSetUp();
    /** @type {[string, object][]} */
    const lines = this.#clients.takeSessionLines().map((session) => ["session", session]);
    for (const { call, owners, purpose } of this.#calls.splice(0)) {
      // Any of the tests that ran at once may have made the call, so all must pass.
      const judged = owners.find((attempt) => attempt.status() !== "passed") ?? owners[0];
      const verdict = judged && { test: maskText(judged.name), test_status: judged.status() };
      lines.push(["call", { ...call.line(), purpose, ...verdict }]);
    }
    this.#attempts = [];
    writeShard(narrowing, lines);
  }

  /** The tests that the running code may belong to. */
  #owners() {
    const own = origin.getStore();
    // A worker that a passing test started may serve later tests.
    return own && (this.#running.has(own) || own.status() === "failed") ? [own] : [...this.#running];
  }

  #isCleanUp() {
    const owners = this.#owners();
    return owners.length > 0 ? owners.every((one) => one.isCleaningUp && this.#running.has(one)) : this.isTearingDown();
  }

  /** @param {Owned["call"]} call */
  #keep(call) {
    const [owners, purpose] = [this.#owners(), this.#isCleanUp() ? "cleanup" : "test"];
    if (owners.length > 0) this.#calls.push({ call, owners, purpose });
    else if (purpose === "test") this.#early.push({ call, owners, purpose });
    else this.#calls.push({ call, owners: this.#attempts.filter((one) => one.status() === "passed").slice(-1), purpose });
  }
}

module.exports = { Recorder };
