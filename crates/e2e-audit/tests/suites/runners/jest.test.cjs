const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { InMemoryTransport } = require("@modelcontextprotocol/sdk/inMemory.js");

const timed = (name, timeout, body) => test(name, body, timeout);
require("./scenario.cjs")({ Client, InMemoryTransport }, { test, timed, beforeAll, afterAll, beforeEach, afterEach });
