// The adapter's stand-in for Express's response, which collects what is sent into an answer.
"use strict";

const { Writable } = require("node:stream");
const { TYPES, encodeBody, isStream, toReadable } = require("./bodies.cjs");
const { HandlerError } = require("./errors.cjs");
const { checkStatus } = require("./results.cjs");

/** @import { Answer } from "./frames.cjs" */
/** @typedef {string | number | (string | number)[]} HeaderValue */

class ExpressResponse extends Writable {
  statusCode = 200;
  headersSent = false;
  locals = {};
  /** @type {Map<string, string[]>} */
  #headers = new Map();
  /** @type {Buffer[]} */
  #chunks = [];
  #size = 0;
  #limit;

  /**
   * @param {number | undefined} limit the most bytes that the body may have
   * @param {(answer: Answer) => void} finish
   * @param {(error: unknown) => void} fail
   */
  constructor(limit, finish, fail) {
    super();
    this.#limit = limit ?? Infinity;
    this.on("error", fail);
    this.on("pipe", (source) => {
      this.headersSent = true;
      source.on("error", fail);
    });
    this.on("finish", () => {
      /** @type {[string, string][]} */
      const headers = [];
      for (const [name, values] of this.#headers) {
        for (const value of values) headers.push([name, value]);
      }
      try {
        const status = checkStatus(this.statusCode);
        finish({ head: { status, headers }, body: Buffer.concat(this.#chunks) });
      } catch (error) {
        fail(error);
      }
    });
  }

  /** @type {Writable["_write"]} */
  _write(chunk, _encoding, done) {
    this.headersSent = true;
    this.#chunks.push(chunk);
    this.#size += chunk.length;
    if (this.#size <= this.#limit) done();
    else done(new HandlerError(`the response is over the limit of ${this.#limit} bytes`));
  }

  /** @param {number} code */
  status(code) {
    this.statusCode = code;
    return this;
  }

  /** @type {(name: string | Record<string, HeaderValue>, value?: HeaderValue) => this} */
  set(name, value) {
    if (typeof name === "string") this.#headers.set(name.toLowerCase(), [value].flat().map(String));
    else for (const [key, each] of Object.entries(name)) this.set(key, each);
    return this;
  }

  header = this.set;
  setHeader = this.set;

  /** @type {(name: string, value: HeaderValue) => this} */
  append(name, value) {
    return this.set(name, [this.get(name) ?? [], value].flat());
  }

  /** @param {string} name */
  get(name) {
    const values = this.#headers.get(name.toLowerCase());
    return values?.length === 1 ? values[0] : values;
  }

  getHeader = this.get;

  /** @param {string} name */
  removeHeader(name) {
    this.#headers.delete(name.toLowerCase());
  }

  /** @type {(code: number, headers?: Record<string, HeaderValue>) => this} */
  writeHead(code, headers = {}) {
    this.headersSent = true;
    return this.status(code).set(headers);
  }

  /** @param {string} type a media type, or `html`, `text`, `json` or `bin` */
  type(type) {
    return this.set("content-type", TYPES[type] ?? type);
  }

  /** @type {(name: string, value: string, options?: Record<string, unknown>) => this} */
  cookie(name, value, options = {}) {
    const parts = [`${name}=${encodeURIComponent(value)}`, `Path=${options.path ?? "/"}`];
    if (options.maxAge != null) parts.push(`Max-Age=${Math.floor(Number(options.maxAge) / 1000)}`);
    if (options.expires instanceof Date) parts.push(`Expires=${options.expires.toUTCString()}`);
    if (options.domain) parts.push(`Domain=${options.domain}`);
    if (options.httpOnly) parts.push("HttpOnly");
    if (options.secure) parts.push("Secure");
    if (options.sameSite) {
      parts.push(`SameSite=${options.sameSite === true ? "Strict" : options.sameSite}`);
    }
    return this.append("set-cookie", parts.join("; "));
  }

  /** @param {unknown} body */
  send(body) {
    if (isStream(body)) return toReadable(body).pipe(this);
    const { type, data } = encodeBody(body);
    if (type && !this.get("content-type")) this.type(type);
    return this.end(data);
  }

  /** @param {unknown} value */
  json(value) {
    if (!this.get("content-type")) this.type("json");
    return this.end(JSON.stringify(value));
  }

  /** @param {number} code */
  sendStatus(code) {
    return this.status(code).type("text").end(require("node:http").STATUS_CODES[code]);
  }

  /** @type {(statusOrUrl: number | string, url?: string) => this} */
  redirect(statusOrUrl, url) {
    this.status(url === undefined ? 302 : Number(statusOrUrl));
    return this.set("location", url ?? statusOrUrl).end();
  }
}

module.exports = { ExpressResponse };
