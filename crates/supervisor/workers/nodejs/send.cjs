// Sends a handler's result as its response.
"use strict";

const { ServerResponse } = require("node:http");
const { encodeBody, isStream, kindOf, toReadable } = require("./bodies.cjs");
const { HandlerError } = require("./errors.cjs");
const { checkStatus } = require("./results.cjs");

/** @import { Readable } from "node:stream" */
/** @import { Call } from "./call.cjs" */

const NOT_ASCII = /[\u0080-\uffff]+/g;
const HAS_UTF8 = Symbol("has headers in UTF-8");
const NO_BODY_STATUSES = [204, 304];
const CONNECTION_HEADERS = ["connection", "keep-alive", "transfer-encoding"];
const { setHeader, _send } = Object(ServerResponse.prototype);

/**
 * A handler's headers may have any text, which is sent as UTF-8. Node refuses most of it and
 * re-encodes the rest, so it is kept as hexadecimal until the head leaves.
 * @type {ThisType<any> & Record<string, unknown>}
 */
const responsePrototype = {
  __proto__: ServerResponse.prototype,

  /** @type {(name: string, value: unknown) => unknown} */
  setHeader(name, value) {
    if (String(value).search(NOT_ASCII) < 0) return setHeader.call(this, name, value);
    this[HAS_UTF8] = true;
    /** @type {(text: unknown) => string} */
    const hide = (text) =>
      String(text).replace(NOT_ASCII, (run) => `{utf8:${Buffer.from(run).toString("hex")}}`);
    return setHeader.call(this, name, Array.isArray(value) ? value.map(hide) : hide(value));
  },

  /** @type {(data: any, encoding: any, callback: unknown, size: unknown) => unknown} */
  _send(data, encoding, callback, size) {
    if (this._headerSent || !this[HAS_UTF8]) return _send.call(this, data, encoding, callback, size);
    /** @type {(whole: string, hex: string) => string} */
    const show = (_whole, hex) => Buffer.from(hex, "hex").toString("latin1");
    this._header = this._header.replace(/\{utf8:([\da-f]+)\}/g, show);
    return _send.call(this, Buffer.from(data, encoding), null, callback, size);
  },
};

/** @type {(call: Call, response: ServerResponse, status: unknown, body: any, headers?: Record<string, any>) => void} */
function send(call, response, status, body, headers) {
  response.statusCode = checkStatus(status);
  for (const name in headers) {
    if (CONNECTION_HEADERS.includes(name.toLowerCase())) continue;
    const value = headers[name];
    response.setHeader(name, Array.isArray(value) ? value.map(String) : String(value));
  }
  if (isStream(body)) {
    const isTyped = body.type && "size" in body;
    if (isTyped && !response.hasHeader("content-type")) response.setHeader("content-type", body.type);
    call.waitUntil(stream(toReadable(body), response).catch((error) => call.fail(error)));
    return;
  }
  const { type, data } = encodeBody(body);
  if (NO_BODY_STATUSES.includes(response.statusCode)) {
    response.end();
    return;
  }
  if (type && !response.hasHeader("content-type")) response.setHeader("content-type", type);
  // An answer to HEAD may state the length of a body that it lacks.
  if (data.length > 0 || call.request.method !== "HEAD") {
    response.setHeader("content-length", Buffer.byteLength(data));
  }
  response.end(data);
}

/**
 * The head waits for the first chunk, so that a source that cannot be opened is still a 500.
 * @type {(source: Readable, response: ServerResponse) => Promise<void>}
 */
async function stream(source, response) {
  const closed = new Promise((resolve) => source.once("close", resolve));
  let resume = () => {};
  response.on("drain", () => resume());
  response.on("close", () => {
    source.destroy();
    resume();
  });
  const hasBody = response.req.method !== "HEAD" && !NO_BODY_STATUSES.includes(response.statusCode);
  if (!hasBody || response.destroyed) {
    source.on("error", console.error).destroy();
    response.end();
    return;
  }
  // The first event may be far off.
  if (/^text\/event-stream/.test(String(response.getHeader("content-type")))) response.flushHeaders();
  try {
    for await (const chunk of source) {
      if (typeof chunk !== "string" && !(chunk instanceof Uint8Array)) {
        throw new HandlerError(`a stream's chunks must be text or bytes, not ${kindOf(chunk)}`);
      }
      if (!response.write(chunk) && !response.destroyed) await new Promise((go) => (resume = () => go(0)));
    }
    response.end();
  } finally {
    // A generator runs its `finally` only once its current step is over.
    if (response.destroyed && !source.closed) await closed;
  }
}

module.exports = { responsePrototype, send };
