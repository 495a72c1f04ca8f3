// For the adapter: loads a user's handler, and answers frames with it, one at a time.
"use strict";

const { BadRequest, describeError } = require("./errors.cjs");
const { invoke } = require("./invoke.cjs");
const { importHandler } = require("./modules.cjs");
const { parseEvent } = require("./parsing.cjs");
const { ExpressRequest } = require("./request.cjs");
const { ExpressResponse } = require("./response.cjs");

/** @import { Answer, CallHead } from "./frames.cjs" */
/** @import { Config } from "./modules.cjs" */
/** @import { Described } from "./results.cjs" */
/** @typedef {(headText: string, body: Buffer, done: (answer: Answer) => void) => void} Serve */

/** @type {(error: unknown, root: string) => Answer} */
const errorAnswer = (error, root) => ({ head: { error: describeError(error, root) }, body: "" });

/** One call, from the request to its single answer. */
class Call {
  answered = false;

  /**
   * @param {string} root
   * @param {CallHead} head
   * @param {Buffer} body
   * @param {(answer: Answer) => void} done
   */
  constructor(root, head, body, done) {
    this.root = root;
    this.done = done;
    this.request = new ExpressRequest(head, body);
    this.response = new ExpressResponse(
      head.max_response_bytes,
      (answer) => this.#finish(answer),
      (error) => this.threw(error),
    );
  }

  get event() {
    return parseEvent(this.request.rawBody, this.request.get("content-type"));
  }

  /** @param {Described} [response] */
  returned(response) {
    if (response) this.send(response.status, response.body, response.headers);
  }

  /** @type {(status: number | undefined, body: unknown, headers?: Record<string, any>) => void} */
  send(status, body, headers) {
    const { response } = this;
    if (this.answered || response.headersSent || response.writableEnded) return;
    try {
      response.status(status ?? response.statusCode).set(headers ?? {});
      response.send(body);
    } catch (error) {
      this.threw(error);
    }
  }

  /** @param {unknown} error */
  threw(error) {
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

/** @type {(config: Config, root: string) => Promise<Serve>} */
async function load(config, root) {
  /** @type {Call | undefined} */
  let current;
  process.on("uncaughtException", (error) =>
    current ? current.threw(error) : console.error(error),
  );
  try {
    Object.assign(process.env, config.env);
    process.chdir(root);
    const handler = await importHandler(root, config);
    return (headText, body, done) => {
      /** @type {CallHead} */
      const head = JSON.parse(headText);
      const deadline = Date.now() + head.timeout_ms;
      current = new Call(root, head, body, done);
      const context = {
        request: current.request,
        response: current.response,
        functionName: config.function_name,
        requestId: head.id,
        getRemainingTimeInMillis: () => Math.max(0, deadline - Date.now()),
      };
      invoke(handler, current, context, config.handler_style === "event");
    };
  } catch (error) {
    const failure = errorAnswer(error, root);
    return (_headText, _body, done) => done(failure);
  }
}

module.exports = { load };
