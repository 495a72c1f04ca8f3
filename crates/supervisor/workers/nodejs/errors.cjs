// Describes what a handler threw, for the function's owner.
"use strict";

/** @typedef {{message: string, trace: string}} Failure */

const MAX_MESSAGE = 1000;
const MAX_TRACE = 16000;

// V8 keeps ten frames, which a library can fill before the function's own line is reached.
if (Error.stackTraceLimit === 10) Error.stackTraceLimit = 50;

/** The function breaks a calling rule. Its message says it all, with no trace. */
class HandlerError extends Error {}

/** The caller's mistake: answered with 400, as Express's body parser would. */
class BadRequest extends Error {}

/** @type {(error: unknown, root: string) => Failure} */
function describeError(error, root) {
  const { inspect } = require("node:util");
  /** @type {(text: string) => string} */
  const relative = (text) => text.replaceAll(`file://${root}/`, "").replaceAll(`${root}/`, "");
  let message;
  let trace = "";
  if (error instanceof HandlerError) {
    message = error.message.slice(0, MAX_MESSAGE);
  } else if (error instanceof Error) {
    trace = inspect(error)
      .split("\n")
      .filter(
        (line) =>
          !line.includes(__dirname) && !/^\s+at .*node:(internal|events|_http).*[^{]$/.test(line),
      )
      .join("\n");
    const cause = `${error.name}: ${error.message}`.replace(/\nRequire stack:.*/s, "");
    message = cause.slice(0, MAX_MESSAGE) + placeIn(trace, root);
  } else {
    message = `the handler threw ${inspect(error).slice(0, MAX_MESSAGE)}`;
  }
  return {
    message: relative(message.replace(/\s+/g, " ")),
    trace: relative(trace.slice(0, MAX_TRACE)),
  };
}

/** @type {(trace: string, root: string) => string} */
function placeIn(trace, root) {
  for (const after of trace.split(`${root}/`).slice(1)) {
    const place = /^(?!node_modules\/)[^\n:]+:\d+/.exec(after);
    if (place) return ` (${require("node:querystring").unescape(place[0])})`;
  }
  return "";
}

module.exports = { BadRequest, HandlerError, describeError };
