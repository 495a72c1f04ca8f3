// The client of `CONSOLE_SOCKET`, with JSON values. A function imports it as `fission-console`.
"use strict";

const { ConsoleError, exchange } = require("./client-connection.cjs");

/** @import { Answer } from "./client-connection.cjs" */
/** @typedef {number | string} Duration seconds, or text such as `15m` */

/** @param {unknown} text */
function escaped(text) {
  if (typeof text === "string" && text) return encodeURIComponent(text);
  throw new TypeError(
    `a key or a name must be text that is not empty, not ${JSON.stringify(text)}`,
  );
}

/** @param {string} key */
const keyPath = (key) => `/v1/kv/${escaped(key)}`;

/** @param {Record<string, unknown>} values */
function query(values) {
  const given = Object.entries(values).filter(([, value]) => value != null && value !== "");
  const pairs = given.map(([name, value]) => `${name}=${escaped(String(value))}`);
  return pairs.length > 0 ? `?${pairs.join("&")}` : "";
}

/** @param {unknown} value */
function toJson(value) {
  const text = JSON.stringify(value);
  if (text === undefined)
    throw new TypeError(`JSON cannot hold a value of the type ${typeof value}`);
  return text;
}

/** @param {object} others what is left of the options once the known ones are taken */
function refuse(others) {
  const [name] = Object.keys(others);
  if (name) throw new TypeError(`there is no option ${name}`);
}

/**
 * Throws the server's refusal.
 * @param {Answer} answer
 */
function json({ status, body }) {
  const value = body ? JSON.parse(body) : {};
  if (status < 400) return value;
  const { error = `the server answered ${status}`, code = "invalid_input" } = value;
  throw new ConsoleError(error, code, status);
}

/** @type {(answer: Answer, status: number) => boolean} */
function isDoneUnless(answer, status) {
  if (answer.status !== status) json(answer);
  return answer.status !== status;
}

/** @type {(answer: Answer, key: string, fallback?: unknown) => any} */
function stored(answer, key, fallback) {
  if (answer.status === 404) return fallback;
  if (answer.status !== 200) return json(answer);
  try {
    return JSON.parse(answer.body);
  } catch {
    throw new ConsoleError(`the value of ${JSON.stringify(key)} is not JSON`, "conflict", 409);
  }
}

const kv = {
  /** @type {(key: string, fallback?: unknown) => Promise<any>} */
  async get(key, fallback) {
    return stored(await exchange("GET", keyPath(key)), key, fallback);
  },

  /**
   * The value and its ETag, for `ifMatch`. A missing key has no value and an empty ETag.
   * @param {string} key
   */
  async entry(key) {
    const answer = await exchange("GET", keyPath(key));
    return { value: stored(answer, key), etag: /\r\netag: "(.*)"/i.exec(answer.head)?.[1] ?? "" };
  },

  /**
   * False if a condition did not hold.
   * @param {string} key
   * @param {unknown} value
   * @param {{ttl?: Duration, ifAbsent?: boolean, ifMatch?: string}} options
   */
  async put(key, value, { ttl, ifAbsent, ifMatch, ...others } = {}) {
    refuse(others);
    let headers = ifAbsent || ifMatch === "" ? "if-none-match: *\r\n" : "";
    if (ifMatch != null && ifMatch !== "") headers += `if-match: "${escaped(ifMatch)}"\r\n`;
    const path = keyPath(key) + query({ ttl });
    return isDoneUnless(await exchange("PUT", path, toJson(value), headers), 412);
  },

  /**
   * False if there was no such key.
   * @param {string} key
   */
  async delete(key) {
    return isDoneUnless(await exchange("DELETE", keyPath(key)), 404);
  },

  /**
   * The new value. `ttl` counts only if this makes the key.
   * @param {string} key
   * @param {number} amount
   * @param {{ttl?: Duration}} options
   * @returns {Promise<number>}
   */
  async add(key, amount = 1, { ttl, ...others } = {}) {
    refuse(others);
    const path = keyPath(key) + query({ ttl });
    return json(await exchange("POST", path, toJson({ add: amount }))).value;
  },

  /**
   * One page of keys, in order.
   * @param {string} prefix
   * @param {{after?: string, limit?: number}} options
   * @returns {Promise<string[]>}
   */
  async list(prefix = "", { after, limit, ...others } = {}) {
    refuse(others);
    const entries = json(await exchange("GET", `/v1/kv${query({ prefix, after, limit })}`));
    return entries.map((/** @type {{key: string}} */ { key }) => key);
  },
};

const jobs = {
  /**
   * The job, once it is stored.
   * @param {string} target
   * @param {unknown} [event]
   * @param {{name?: string, retries?: number, delay?: Duration, runAt?: Date | string}} options
   */
  async start(target, event, { name, retries, delay, runAt, ...others } = {}) {
    refuse(others);
    const wait = typeof delay === "number" ? `${delay}s` : delay;
    const fields = { function: target, event, name, retries, delay: wait, run_at: runAt };
    return json(await exchange("POST", "/v1/jobs", toJson(fields)));
  },
};

/**
 * A function may label any text as JSON.
 * @param {string} text
 */
function jsonOrText(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/**
 * What the function answered. A failure, or a status from 400 up, is a `ConsoleError`.
 * @type {(name: string, event?: unknown) => Promise<any>}
 */
async function invoke(name, event = {}) {
  const path = `/v1/functions/${escaped(name)}/invoke`;
  const invoked = json(await exchange("POST", path, toJson(event)));
  const { status, error, headers, response_raw: text, response_base64: binary } = invoked;
  let body = text || undefined;
  if (binary) body = Buffer.from(binary, "base64");
  else if (text && /json(;|$)/.test(headers["content-type"])) body = jsonOrText(text);
  if (status < 400) return body;
  const cause = error ? `failed: ${error}` : `answered ${status}`;
  throw new ConsoleError(`${name} ${cause}`, "function_error", status, body);
}

module.exports = { ConsoleError, invoke, jobs, kv };
