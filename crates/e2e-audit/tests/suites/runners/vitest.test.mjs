import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { InMemoryTransport } from "@modelcontextprotocol/sdk/inMemory.js";
import { afterAll, afterEach, beforeAll, beforeEach, test } from "vitest";

import declare from "./scenario.cjs";

const timed = (name, timeout, body) => test(name, body, timeout);
declare({ Client, InMemoryTransport }, { test, timed, beforeAll, afterAll, beforeEach, afterEach });
