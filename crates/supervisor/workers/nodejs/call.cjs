// One call's life: what it waits for, how it fails, and how the supervisor learns that it is over.
"use strict";

const { AsyncLocalStorage } = require("node:async_hooks");
const { ServerResponse } = require("node:http");
const { TYPES } = require("./bodies.cjs");
const { BadRequest } = require("./errors.cjs");
const { emit, emitError } = require("./events.cjs");
const { send } = require("./send.cjs");

/** @import { IncomingMessage } from "node:http" */
/** @import { Duplex } from "node:stream" */

/**
 * Node keeps a response's head as text from `writeHead` until the body's first bytes. No public
 * member tells whether it has left, or can still change it.
 * @typedef {ServerResponse & {_header: string | null, _headerSent: boolean}} Response
 */

const DONE = "x-console-done: 1\r\n";
const FAILED =
  "HTTP/1.1 500 Internal Server Error\r\nx-console-failed: 1\r\ncontent-length: 0\r\n\r\n";

/**
 * The call that the running code descends from.
 * @type {AsyncLocalStorage<Call | undefined>}
 */
const currentCall = new AsyncLocalStorage();

class Call {
  /** How many of the handler and its background tasks are still running. */
  running = 0;
  isOver = false;
  hasFailed = false;
  /** The response is complete, or its connection is gone. */
  isClosed = false;
  /** The connection closed before the response's end. */
  wasLeft = false;

  /**
   * @param {string} id
   * @param {IncomingMessage} request
   * @param {Duplex} socket
   * @param {Response} [response] absent for a WebSocket
   */
  constructor(id, request, socket, response) {
    this.id = id;
    this.request = request;
    this.socket = socket;
    this.response = response;
  }

  /** @param {unknown} work a promise, or a function that gives one */
  waitUntil(work) {
    this.running++;
    new Promise((resolve) => resolve(typeof work === "function" ? work() : work))
      .catch((error) => this.report(error))
      .then(() => {
        this.running--;
        this.endIfIdle();
      });
  }

  /**
   * Records an error, and leaves the response alone.
   * @param {any} error
   */
  report(error) {
    const isCancellation =
      error?.name === "AbortError" ||
      ["ERR_STREAM_PREMATURE_CLOSE", "ECONNRESET"].includes(error?.code);
    if (this.wasLeft && isCancellation) return;
    if (this.hasFailed) console.error(error);
    else emitError(error, this.id);
    this.hasFailed = true;
  }

  /**
   * Records an error. A response that has not begun says so, and one that has is cut.
   * @param {unknown} error
   */
  fail(error) {
    const { response, socket } = this;
    if (error instanceof BadRequest && response && !response.headersSent) {
      send(this, response, 400, { error: error.message }, { "content-type": TYPES.json });
      return;
    }
    this.report(error);
    if (this.isClosed || response?.writableEnded) return;
    if (!response || response._headerSent) {
      socket.end(() => socket.destroy());
      return;
    }
    response._header = FAILED;
    response.chunkedEncoding = false;
    this.beforeEnd(response);
    ServerResponse.prototype.end.call(response, "", "latin1");
  }

  /**
   * Ends the call with its response, if that is whole and nothing else is left to do. This saves
   * the event `done`.
   * @param {Response} response
   */
  beforeEnd(response) {
    if (this.running > 0 || this.isOver || this.isClosed || response._headerSent) return;
    // One listener is Node's. Any other is likely to log the request.
    if (response.listenerCount("finish") > 1) return;
    if (response._header) {
      if (response.chunkedEncoding) return;
      response._header = `${response._header.slice(0, -2)}${DONE}\r\n`;
    } else {
      if (response.hasHeader("transfer-encoding") || response.hasHeader("trailer")) return;
      response.setHeader("x-console-done", "1");
    }
    this.isOver = true;
  }

  closed() {
    this.isClosed = true;
    if (this.isOver) return;
    const error = this.response?.errored;
    if (error && !this.hasFailed) this.report(error);
    this.wasLeft = !this.response?.writableEnded;
    this.endIfIdle();
  }

  endIfIdle() {
    if (this.isOver || !this.isClosed || this.running > 0) return;
    // After the user's own listeners, which may print or start more work.
    setImmediate(() => {
      if (this.isOver || this.running > 0) return;
      this.isOver = true;
      emit("done", this.id);
    });
  }
}

/** @typedef {Call} OneCall The class as a type, which CommonJS does not export. */

module.exports = { Call, currentCall };
