// The adapter's stand-in for Express's request. Nothing is parsed until it is read.
"use strict";

const { mediaType, parseBody, parseQuery } = require("./parsing.cjs");

/** @import { CallHead } from "./frames.cjs" */
/** @import { ParsedUrlQuery } from "node:querystring" */
/** @import { Readable } from "node:stream" */

/** @type {(pairs: [string, string][]) => Record<string, string>} */
function joinHeaders(pairs) {
  /** @type {Record<string, string>} */
  const headers = {};
  for (const [name, value] of pairs) {
    const separator = name === "cookie" ? "; " : ", ";
    headers[name] = Object.hasOwn(headers, name) ? headers[name] + separator + value : value;
  }
  return headers;
}

class ExpressRequest {
  #head;
  /** @type {Record<string, string> | undefined} */
  #headers;
  /** @type {ParsedUrlQuery | undefined} */
  #query;
  /** @type {unknown} */
  #body;
  /** @type {Readable | undefined} */
  #stream;

  /**
   * @param {CallHead} head
   * @param {Buffer} rawBody
   */
  constructor(head, rawBody) {
    this.#head = head;
    this.method = head.method;
    this.path = head.path;
    this.url = head.query ? `${head.path}?${head.query}` : head.path;
    this.originalUrl = this.url;
    this.params = head.params;
    this.rawBody = rawBody;
  }

  get headers() {
    this.#headers ??= joinHeaders(this.#head.headers);
    return this.#headers;
  }

  get query() {
    this.#query ??= parseQuery(this.#head.query);
    return this.#query;
  }

  get body() {
    this.#body ??= parseBody(this.rawBody, this.get("content-type"));
    return this.#body;
  }

  set body(value) {
    this.#body = value;
  }

  get hostname() {
    return this.get("host")?.replace(/:\d+$/, "");
  }

  get protocol() {
    return this.get("x-forwarded-proto") ?? "http";
  }

  /** @param {string} name */
  get(name) {
    const key = name.toLowerCase();
    return Object.hasOwn(this.headers, key) ? this.headers[key] : undefined;
  }

  /** @param {string} name */
  header(name) {
    return this.get(name);
  }

  /** @param {string} type such as `json`, `text/*` or `text/html` */
  is(type) {
    const [kind, subtype] = this.#mediaType.split("/");
    return [this.#mediaType, `${kind}/*`, kind, subtype].includes(type) && type;
  }

  /** @type {(event: string, listener: (...values: unknown[]) => void) => this} */
  on(event, listener) {
    this.#readable.on(event, listener);
    return this;
  }

  /** @param {NodeJS.WritableStream} destination */
  pipe(destination) {
    return this.#readable.pipe(destination);
  }

  [Symbol.asyncIterator]() {
    return this.#readable[Symbol.asyncIterator]();
  }

  get #mediaType() {
    return mediaType(this.get("content-type"));
  }

  get #readable() {
    this.#stream ??= require("node:stream").Readable.from(this.rawBody);
    return this.#stream;
  }
}

module.exports = { ExpressRequest };
