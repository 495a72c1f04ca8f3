// Sends a handler's result as its response.
"use strict";

const { ServerResponse } = require("node:http");
const { encodeBody, isStream, kindOf, toReadable } = require("./bodies.cjs");
const { HandlerError } = require("./errors.cjs");
const { checkStatus } = require("./results.cjs");

/** @import { Readable } from "node:stream" */
/** @import { OneCall as Call } from "./call.cjs" */

const NOT_ASCII = /[\u0080-\uffff]+/g;
const HAS_UTF8 = Symbol("has headers in UTF-8");
const NO_BODY_STATUSES = [204, 304];
const CONNECTION_HEADERS = ["connection", "keep-alive", "transfer-encoding"];
const { setHeader, _send } = Object(ServerResponse.prototype);

/**
 * A handler's headers may have any text, which is sent as UTF-8. Node refuses most of it and
 * re-encodes the rest, so it is kept as hexadecimal until the head leaves.
 * @type {(response: any, value: unknown) => any}
 */
function hideUtf8(response, value) {
  if (Array.isArray(value)) return value.map((each) => hideUtf8(response, each));
  if (typeof value !== "string" || value.search(NOT_ASCII) < 0) return value;
  response[HAS_UTF8] = true;
  return value.replace(NOT_ASCII, (run) => `{utf8:${Buffer.from(run).toString("hex")}}`);
}

/** @type {ThisType<any> & Record<string, unknown>} */
const responsePrototype = {
  __proto__: ServerResponse.prototype,

  /** @type {(name: string, value: unknown) => unknown} */
  setHeader(name, value) {
    return setHeader.call(this, name, hideUtf8(this, value));
  },

  /** @type {(data: any, encoding: any, callback: unknown, size: unknown) => unknown} */
  _send(data, encoding, callback, size) {
    if (this._headerSent || !this[HAS_UTF8])
      return _send.call(this, data, encoding, callback, size);
    /** @type {(whole: string, hex: string) => string} */
    const show = (_whole, hex) => Buffer.from(hex, "hex").toString("latin1");
    this._header = this._header.replace(/\{utf8:([\da-f]+)\}/g, show);
    return _send.call(this, Buffer.from(data, encoding), null, callback, size);
  },
};

/** @type {(call: Call, response: ServerResponse, status: unknown, body: any, headers?: Record<string, any>) => void} */
function send(call, response, status, body, headers) {
  const code = checkStatus(status);
  /** @type {Record<string, string | number>} */
  const fields = {};
  for (const given in headers) {
    const [name, value] = [given.toLowerCase(), headers[given]];
    if (CONNECTION_HEADERS.includes(name)) continue;
    fields[name] = hideUtf8(response, Array.isArray(value) ? value.map(String) : String(value));
  }
  const streams = isStream(body);
  const { type, data } = streams
    ? { type: "size" in body && body.type, data: "" }
    : encodeBody(body);
  if (type && !response.hasHeader("content-type")) fields["content-type"] ??= type;
  if (streams) {
    response.statusCode = code;
    for (const name in fields) response.setHeader(name, fields[name]);
    call.waitUntil(stream(toReadable(body), response).catch((error) => call.fail(error)));
  } else if (NO_BODY_STATUSES.includes(code)) {
    response.writeHead(code, fields).end();
  } else {
    // An answer to HEAD may state the length of a body that it lacks.
    const isStated =
      data.length === 0 && call.request.method === "HEAD" && fields["content-length"];
    if (!isStated) fields["content-length"] = Buffer.byteLength(data);
    response.writeHead(code, fields).end(data);
  }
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
  if (/^text\/event-stream/.test(String(response.getHeader("content-type"))))
    response.flushHeaders();
  try {
    for await (const chunk of source) {
      if (typeof chunk !== "string" && !(chunk instanceof Uint8Array)) {
        throw new HandlerError(`a stream's chunks must be text or bytes, not ${kindOf(chunk)}`);
      }
      if (!response.write(chunk) && !response.destroyed)
        await new Promise((go) => (resume = () => go(0)));
    }
    response.end();
  } finally {
    // A generator runs its `finally` only once its current step is over.
    if (response.destroyed && !source.closed) await closed;
  }
}

module.exports = { responsePrototype, send };
