// Turns what a handler returned or threw into an answer.
"use strict";

/** @import { Answer, AnswerHead } from "./frames.cjs" */
/** @import { Readable } from "node:stream" */

const MAX_MESSAGE = 1000;
const MAX_TRACE = 16000;

/** @type {Record<string, string>} */
const TYPES = {
  html: "text/html; charset=utf-8",
  text: "text/plain; charset=utf-8",
  json: "application/json; charset=utf-8",
  bin: "application/octet-stream",
};

/**
 * By body type. Shared and never changed, so that the worker encodes each once.
 * @type {Record<string, AnswerHead>}
 */
const OK_HEADS = { "": { status: 200, headers: [] } };
for (const [name, type] of Object.entries(TYPES)) {
  OK_HEADS[name] = { status: 200, headers: [["content-type", type]] };
}

/** The function breaks a calling rule. Its message says it all, with no trace. */
class HandlerError extends Error {}

/**
 * @param {any} body
 * @returns {body is Readable}
 */
const isStream = (body) => typeof body?.pipe === "function";

/** @type {(body: unknown) => {type: string, data: string | Buffer}} */
function encodeBody(body) {
  if (typeof body === "string") return { type: "html", data: body };
  if (body === undefined || body === null) return { type: "", data: "" };
  if (ArrayBuffer.isView(body)) {
    return { type: "bin", data: Buffer.from(body.buffer, body.byteOffset, body.byteLength) };
  }
  return { type: "json", data: JSON.stringify(body) ?? "" };
}

/** @type {(body: unknown) => Answer} */
function okAnswer(body) {
  const { type, data } = encodeBody(body);
  return { head: OK_HEADS[type], body: data };
}

/** @type {(size: number, limit?: number) => Error | undefined} */
function checkSize(size, limit = Infinity) {
  if (size <= limit) return undefined;
  return new HandlerError(`the response is over the limit of ${limit} bytes`);
}

/** @type {(error: unknown, root: string) => Answer} */
function errorAnswer(error, root) {
  const { inspect } = require("node:util");
  /** @type {(text: string) => string} */
  const relative = (text) => text.replaceAll(`file://${root}/`, "").replaceAll(`${root}/`, "");
  let message;
  let trace = "";
  if (error instanceof HandlerError) {
    message = error.message;
  } else if (error instanceof Error) {
    trace = inspect(error)
      .split("\n")
      .filter((line) => !line.includes(__dirname) && !/^\s+at .*node:internal.*[^{]$/.test(line))
      .join("\n");
    const cause = `${error.name}: ${error.message}`.replace(/\nRequire stack:.*/s, "");
    message = cause.slice(0, MAX_MESSAGE) + placeIn(trace, root);
  } else {
    message = `the handler threw ${inspect(error).slice(0, MAX_MESSAGE)}`;
  }
  // Through a Buffer, since half a surrogate pair is not valid in the head.
  const [line, lines] = [message.replace(/\s+/g, " "), trace.slice(0, MAX_TRACE)].map((text) =>
    Buffer.from(relative(text)).toString(),
  );
  return { head: { error: { message: line, trace: lines } }, body: "" };
}

/** @type {(trace: string, root: string) => string} */
function placeIn(trace, root) {
  for (const after of trace.split(`${root}/`).slice(1)) {
    const place = /^(?!node_modules\/)[^\n:]+:\d+/.exec(after);
    if (place) return ` (${require("node:querystring").unescape(place[0])})`;
  }
  return "";
}

module.exports = { TYPES, HandlerError, checkSize, encodeBody, errorAnswer, isStream, okAnswer };
