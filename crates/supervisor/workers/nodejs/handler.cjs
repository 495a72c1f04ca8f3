// Serves calls with a handler, in any style but `app`.
"use strict";

const { TAKEN, expressRequest, requestPrototype } = require("./express.cjs");
const { parseEvent } = require("./parsing.cjs");
const { describedResponse, isFetchResponse } = require("./results.cjs");
const { responsePrototype, send } = require("./send.cjs");
const { inherit, onRequest } = require("./server.cjs");
const { invokeVendor } = require("./vendor.cjs");

/** @import { IncomingMessage } from "node:http" */
/** @import { OneCall as Call } from "./call.cjs" */
/** @import { Config } from "./modules.cjs" */
/** @import { Described } from "./results.cjs" */

const NO_BODY = Buffer.alloc(0);

/** @type {typeof import("./client.cjs") | undefined} */
let loadedClient;

function client() {
  loadedClient ??= require("./client.cjs");
  return loadedClient;
}

/** One call of a handler, which ends in `returned` or `threw`. */
class Invocation {
  startedAt = Date.now();

  /**
   * @param {Call} call
   * @param {Buffer} body
   */
  constructor(call, body) {
    this.call = call;
    this.body = body;
    this.response = Object(call.response);
    call.running++;
  }

  get event() {
    return parseEvent(this.body, this.call.request.headers["content-type"]);
  }

  /** @type {(status: number | undefined, body: unknown, headers?: Record<string, any>) => void} */
  send(status, body, headers) {
    const { call, response } = this;
    if (response.headersSent || response[TAKEN]) return;
    response[TAKEN] = true;
    try {
      // Express's methods return the response, and so may an arrow function that calls one.
      send(
        call,
        response,
        status ?? response.statusCode,
        body === response ? undefined : body,
        headers,
      );
    } catch (error) {
      call.fail(error);
    }
  }

  /** @param {Described} [response] absent if the callback is to answer */
  returned(response) {
    this.call.running--;
    if (response) this.send(response.status, response.body, response.headers);
    this.call.endIfIdle();
  }

  /** @param {unknown} error */
  threw(error) {
    this.call.running--;
    this.call.fail(error);
    this.call.endIfIdle();
  }
}

/** The handler's view of its call. */
class Context {
  #invocation;
  #timeoutMs;
  /** @type {any} */
  #request;
  /** @type {AbortController | undefined} */
  #cancellation;

  /**
   * @param {Invocation} invocation
   * @param {Config} config
   */
  constructor(invocation, config) {
    this.#invocation = invocation;
    this.#timeoutMs = config.timeout_ms;
    this.functionName = config.function_name;
    this.requestId = invocation.call.id;
  }

  get request() {
    this.#request ??= expressRequest(this.#invocation.call, this.#invocation.body);
    return this.#request;
  }

  get response() {
    return this.request.res;
  }

  /** Aborted when the call times out, or when the caller of a stream leaves. */
  get signal() {
    if (!this.#cancellation) {
      const { call, response } = this.#invocation;
      const cancellation = new AbortController();
      const check = () => call.wasLeft && cancellation.abort();
      response.on("close", check);
      check();
      this.#cancellation = cancellation;
    }
    return this.#cancellation.signal;
  }

  /** A getter, so that it can be destructured. */
  get waitUntil() {
    const { call } = this.#invocation;
    return call.waitUntil.bind(call);
  }

  get kv() {
    return client().kv;
  }

  get jobs() {
    return client().jobs;
  }

  get invoke() {
    return client().invoke;
  }

  getRemainingTimeInMillis() {
    return Math.max(0, this.#invocation.startedAt + this.#timeoutMs - Date.now());
  }
}

/**
 * The calling rules: what a handler is given in each style, and which of its results count.
 * @type {(handler: Function, invocation: Invocation, context: Context, eventStyle: boolean) => void}
 */
function invoke(handler, invocation, context, eventStyle) {
  const usesCallback = !eventStyle && handler.length >= 2;
  try {
    let result;
    if (eventStyle) result = handler(invocation.event, context);
    else if (usesCallback) result = handler(context, invocation.send.bind(invocation));
    else result = handler(context);

    if (typeof result?.then !== "function") {
      const counts = !usesCallback || (isData(result) && describedResponse(result, true));
      settle(invocation, counts, result, eventStyle);
      return;
    }
    result.then(
      // An async handler that ignores its callback and returns data would otherwise hang.
      (/** @type {unknown} */ value) =>
        settle(invocation, !usesCallback || isData(value), value, eventStyle),
      (/** @type {unknown} */ error) => invocation.threw(error),
    );
  } catch (error) {
    invocation.threw(error);
  }
}

/** @type {(value: any) => boolean} */
const isData = (value) =>
  typeof value === "string" || value?.constructor === Object || isFetchResponse(value);

/** @type {(invocation: Invocation, counts: unknown, result: unknown, eventStyle: boolean) => void} */
function settle(invocation, counts, result, eventStyle) {
  let response;
  try {
    if (counts) response = describedResponse(result, eventStyle) ?? { body: result };
  } catch (error) {
    invocation.threw(error);
    return;
  }
  invocation.returned(response);
}

/**
 * Gathers the body and leaves it unread, so that the request is still a stream of it.
 * @type {(request: IncomingMessage, size: number, then: (body: Buffer) => void) => void}
 */
function collect(request, size, then) {
  const { push } = request;
  const body = Buffer.allocUnsafe(size);
  let filled = 0;
  request.push = (chunk) => {
    if (chunk !== null) {
      filled += chunk.copy(body, filled);
      return true;
    }
    push.call(request, body);
    push.call(request, null);
    then(body);
    return false;
  };
}

/** @type {(handler: Function, config: Config) => void} */
function serveHandler(handler, config) {
  const eventStyle = config.handler_style === "event";
  const isVendors = ["lambda", "yandex"].includes(config.handler_style);
  /** @type {(call: Call, body: Buffer) => void} */
  const run = (call, body) => {
    const invocation = new Invocation(call, body);
    const context = new Context(invocation, config);
    if (!isVendors) return invoke(handler, invocation, context, eventStyle);
    invokeVendor(handler, config, invocation, context).then(
      (response) => invocation.returned(response),
      (error) => invocation.threw(error),
    );
  };
  inherit(requestPrototype, responsePrototype);
  onRequest((call) => {
    const size = Number(call.request.headers["content-length"] ?? 0);
    if (size > 0) collect(call.request, size, (body) => run(call, body));
    else run(call, NO_BODY);
  });
}

module.exports = { serveHandler };
