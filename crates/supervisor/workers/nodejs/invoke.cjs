// The calling rules: what a handler is given in each style, and which of its results count.
"use strict";

const { describedResponse, isFetchResponse } = require("./results.cjs");

/** @import { Described } from "./results.cjs" */

/**
 * One call of a handler, which ends in `returned` or `threw`.
 * @typedef {object} Invocation
 * @property {unknown} event
 * @property {(status: number | undefined, body: unknown, headers?: Record<string, any>) => void} send
 * @property {(response?: Described) => void} returned with no response if the callback is to answer
 * @property {(error: unknown) => void} threw
 */

/** @type {(handler: Function, call: Invocation, context: object, eventStyle: boolean) => void} */
function invoke(handler, call, context, eventStyle) {
  const usesCallback = !eventStyle && handler.length >= 2;
  try {
    let result;
    if (eventStyle) result = handler(call.event, context);
    else if (usesCallback) result = handler(context, call.send.bind(call));
    else result = handler(context);

    if (typeof result?.then !== "function") {
      const counts = !usesCallback || (isData(result) && describedResponse(result, true));
      settle(call, counts, result, eventStyle);
      return;
    }
    result.then(
      // An async handler that ignores its callback and returns data would otherwise hang.
      (/** @type {unknown} */ value) =>
        settle(call, !usesCallback || isData(value), value, eventStyle),
      (/** @type {unknown} */ error) => call.threw(error),
    );
  } catch (error) {
    call.threw(error);
  }
}

/** @type {(value: any) => boolean} */
const isData = (value) =>
  typeof value === "string" || value?.constructor === Object || isFetchResponse(value);

/** @type {(call: Invocation, counts: unknown, result: unknown, eventStyle: boolean) => void} */
function settle(call, counts, result, eventStyle) {
  let response;
  try {
    if (counts) response = describedResponse(result, eventStyle) ?? { body: result };
  } catch (error) {
    call.threw(error);
    return;
  }
  call.returned(response);
}

module.exports = { invoke };
