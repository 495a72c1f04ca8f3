// The calling rules: loads a user's handler, and answers calls with it, one at a time.
"use strict";

const { checkSize, errorAnswer, isStream, okAnswer } = require("./answers.cjs");
const { importHandler } = require("./modules.cjs");
const { BadRequest, ExpressRequest, parseEvent } = require("./request.cjs");
const { describedResponse } = require("./results.cjs");

/** @import { Answer, CallHead, Config } from "./frames.cjs" */
/** @typedef {typeof import("./response.cjs").ExpressResponse} ResponseClass */
/** @typedef {(headText: string, body: Buffer, done: (answer: Answer) => void) => void} Serve */

// An answer this small is within any limit, so the call's head need not be parsed for it.
const SMALL_ANSWER = 1024;

/** One call, from the request to its single answer. */
class Call {
  startedAt = Date.now();
  /** @type {CallHead | undefined} */
  #head;
  /** @type {InstanceType<typeof ExpressRequest> | undefined} */
  #request;
  /** @type {InstanceType<ResponseClass> | undefined} */
  #response;

  /**
   * @param {string} root
   * @param {string} headText
   * @param {Buffer} body
   * @param {(answer: Answer) => void} done
   */
  constructor(root, headText, body, done) {
    this.root = root;
    this.headText = headText;
    this.body = body;
    this.done = done;
    this.answered = false;
  }

  get head() {
    this.#head ??= /** @type {CallHead} */ (JSON.parse(this.headText));
    return this.#head;
  }

  get request() {
    this.#request ??= new ExpressRequest(this.head, this.body);
    return this.#request;
  }

  get response() {
    this.#response ??= new (require("./response.cjs").ExpressResponse)(
      this.head.max_response_bytes,
      (answer) => this.#finish(answer),
      (error) => this.fail(error),
    );
    return this.#response;
  }

  /** @type {(result: any, eventStyle: boolean) => void} */
  returned(result, eventStyle) {
    try {
      const { status, body, headers } = describedResponse(result, eventStyle) ?? { body: result };
      this.send(status, body, headers);
    } catch (error) {
      this.fail(error);
    }
  }

  /** @type {(status: number | undefined, body: unknown, headers?: Record<string, any>) => void} */
  send(status, body, headers) {
    if (this.answered || this.#response?.headersSent || this.#response?.writableEnded) return;
    try {
      if (this.#response || headers || (status ?? 200) !== 200 || isStream(body)) {
        const { response } = this;
        response.status(status ?? response.statusCode).set(headers ?? {});
        response.send(body);
        return;
      }
      const answer = okAnswer(body);
      const size = Buffer.byteLength(answer.body);
      const tooLarge = size > SMALL_ANSWER && checkSize(size, this.head.max_response_bytes);
      if (tooLarge) throw tooLarge;
      this.#finish(answer);
    } catch (error) {
      this.fail(error);
    }
  }

  /** @param {unknown} error */
  fail(error) {
    if (this.answered) console.error(error);
    else if (error instanceof BadRequest) this.send(400, { error: error.message });
    else this.#finish(errorAnswer(error, this.root));
  }

  /** @param {Answer} answer */
  #finish(answer) {
    if (this.answered) return;
    this.answered = true;
    this.done(answer);
  }
}

/** The handler's view of its call. */
class Context {
  #call;

  /**
   * @param {Call} call
   * @param {string} functionName
   */
  constructor(call, functionName) {
    this.#call = call;
    this.functionName = functionName;
  }

  get request() {
    return this.#call.request;
  }

  get response() {
    return this.#call.response;
  }

  get requestId() {
    return this.#call.head.id;
  }

  getRemainingTimeInMillis() {
    return Math.max(0, this.#call.startedAt + this.#call.head.timeout_ms - Date.now());
  }
}

/** @type {(handler: Function, call: Call, context: Context, eventStyle: boolean) => void} */
function invoke(handler, call, context, eventStyle) {
  const usesCallback = !eventStyle && handler.length >= 2;
  let result;
  if (eventStyle) result = handler(parseEvent(call.body), context);
  else if (usesCallback) result = handler(context, call.send.bind(call));
  else result = handler(context);

  if (typeof result?.then === "function") {
    result.then(
      (/** @type {any} */ value) => {
        // An async handler that ignores its callback and returns data would otherwise hang.
        const isData = typeof value === "string" || value?.constructor === Object;
        if (!usesCallback || isData) call.returned(value, eventStyle);
      },
      (/** @type {unknown} */ error) => call.fail(error),
    );
  } else if (!usesCallback || (result?.constructor === Object && describedResponse(result, true))) {
    call.returned(result, eventStyle);
  }
}

/** @type {(config: Config, root: string) => Promise<Serve>} */
async function load(config, root) {
  /** @type {Call | undefined} */
  let current;
  process.on("uncaughtException", (error) =>
    current ? current.fail(error) : console.error(error),
  );
  const eventStyle = config.handler_style === "event";
  try {
    Object.assign(process.env, config.env);
    process.chdir(root);
    const handler = await importHandler(root, config);
    return (headText, body, done) => {
      const call = new Call(root, headText, body, done);
      current = call;
      try {
        invoke(handler, call, new Context(call, config.function_name), eventStyle);
      } catch (error) {
        call.fail(error);
      }
    };
  } catch (error) {
    const failure = errorAnswer(error, root);
    return (_headText, _body, done) => done(failure);
  }
}

module.exports = { load };
