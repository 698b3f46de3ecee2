import { after, afterEach, before, beforeEach, describe, test } from "node:test";
import * as sdk from "@modelcontextprotocol/client";

import declare from "./scenario.cjs";

const timed = (name, timeout, body) => test(name, { timeout }, body);
describe("notes", () => declare(sdk, { test, timed, beforeAll: before, afterAll: after, beforeEach, afterEach }));
