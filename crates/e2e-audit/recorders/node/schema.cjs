// Finds a tool's arguments in its input schema. The Rust and Python versions follow the same rules.

const { unescape } = require("node:querystring");

/** @typedef {Record<string, unknown>} Schema */

// The keywords whose subschemas describe the same object: with a list of them, with one, and with a map.
const LISTS = ["allOf", "anyOf", "oneOf"];
const SINGLES = ["then", "else"];
const MAPS = ["dependentSchemas", "dependencies"];
const BRANCHES = [...LISTS, ...SINGLES, ...MAPS];

/**
 * @param {unknown} value
 * @returns {value is Schema}
 */
const isObject = (value) => typeof value === "object" && value !== null;

/** @param {unknown} value */
const children = (value) => (isObject(value) ? Object.values(value) : []);

/**
 * The sorted names of the properties that `root` declares, itself or through its branches and references.
 * @param {unknown} root
 */
function argumentNames(root) {
  /** @type {Set<string>} */
  const names = new Set();
  const seen = new Set();
  // Each schema comes with its resource, in which its references start. The loop sees what it appends.
  const pending = [[root, root]];
  for (const [schema, outer] of pending) {
    // References may form a cycle.
    if (!isObject(schema) || seen.has(schema)) continue;
    seen.add(schema);
    const resource = typeof schema.$id === "string" && !schema.$id.startsWith("#") ? schema : outer;
    for (const [name, value] of isObject(schema.properties) ? Object.entries(schema.properties) : []) {
      if (!forbids(value)) names.add(name);
    }
    for (const keyword of BRANCHES) {
      if (!(keyword in schema)) continue;
      for (const branch of SINGLES.includes(keyword) ? [schema[keyword]] : children(schema[keyword])) pending.push([branch, resource]);
    }
    if (typeof schema.$ref === "string") {
      const [address, fragment = ""] = schema.$ref.split("#");
      const start = address ? objectsIn(root).find((one) => one.$id === address) : resource;
      pending.push([locate(start, unescape(fragment)), start]);
    }
  }
  return [...names].sort();
}

/**
 * Whether a property's schema is `false` or `{"not": {}}`, so that no test could send it.
 * @param {unknown} schema
 */
function forbids(schema) {
  if (!isObject(schema)) return schema === false;
  return children(schema).length === 1 && isObject(schema.not) && children(schema.not).length === 0;
}

/**
 * The schema that `fragment` names, which is a JSON pointer or an anchor.
 * @param {unknown} resource
 * @param {string} fragment
 */
function locate(resource, fragment) {
  if (fragment && !fragment.startsWith("/")) {
    return objectsIn(resource).find((one) => one.$anchor === fragment || one.$id === `#${fragment}`);
  }
  let found = resource;
  for (const token of fragment.split("/").slice(1)) {
    if (!isObject(found)) return undefined;
    found = found[token.replaceAll("~1", "/").replaceAll("~0", "~")];
  }
  return found;
}

/**
 * Each object in `value`, at any depth. An in-memory transport can deliver one that holds itself.
 * @param {unknown} value
 */
function objectsIn(value) {
  const found = new Set([value].filter(isObject));
  for (const object of found) for (const child of children(object).filter(isObject)) found.add(child);
  return [...found];
}

module.exports = { argumentNames };
