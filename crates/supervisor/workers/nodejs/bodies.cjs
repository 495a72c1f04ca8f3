// Turns the body that a handler gave into bytes, or into a stream of them.
"use strict";

const { HandlerError } = require("./errors.cjs");

/** @import { Readable } from "node:stream" */

/** @type {Record<string, string>} */
const TYPES = {
  html: "text/html; charset=utf-8",
  text: "text/plain; charset=utf-8",
  json: "application/json; charset=utf-8",
  bin: "application/octet-stream",
};

/**
 * The name of a built-in class. Naming `Response` itself would load all of `fetch`.
 * @type {(value: unknown) => string}
 */
const kindOf = (value) => Object.prototype.toString.call(value).slice(8, -1);

/** @type {(body: any) => boolean} */
function isStream(body) {
  if (typeof body !== "object" || body === null) return false;
  if (typeof body.pipe === "function" || Symbol.asyncIterator in body) return true;
  return ["Generator", "Blob", "File"].includes(body[Symbol.toStringTag]);
}

/**
 * Destroying the result cancels `body`, for which `isStream` holds.
 * @type {(body: any) => Readable}
 */
function toReadable(body) {
  const { PassThrough, Readable } = require("node:stream");
  if (body instanceof Readable) return body;
  if (typeof body.getReader === "function")
    return Readable.fromWeb(body, { objectMode: true, highWaterMark: 1 });
  if (typeof body.stream === "function" && "size" in body) return toReadable(body.stream());
  if (typeof body.pipe !== "function") return Readable.from(body, { highWaterMark: 1 });
  const copy = new PassThrough();
  body.on("error", (/** @type {Error} */ error) => copy.destroy(error));
  copy.on("close", () => body.destroy?.());
  body.pipe(copy);
  return copy;
}

/** @type {(body: unknown) => {type?: string, data: string | Buffer}} */
function encodeBody(body) {
  if (typeof body === "string") return { type: TYPES.html, data: body };
  if (body === undefined || body === null) return { data: "" };
  if (ArrayBuffer.isView(body)) {
    return { type: TYPES.bin, data: Buffer.from(body.buffer, body.byteOffset, body.byteLength) };
  }
  if (body instanceof ArrayBuffer) return { type: TYPES.bin, data: Buffer.from(body) };
  const data = JSON.stringify(body);
  // JSON has nothing to show for a function, a Map, an Error or a Promise.
  if (data === undefined || (data === "{}" && kindOf(body) !== "Object")) {
    throw new HandlerError(`a result of type ${kindOf(body)} cannot be sent as JSON`);
  }
  return { type: TYPES.json, data };
}

module.exports = { TYPES, encodeBody, isStream, kindOf, toReadable };
