// Requests on `CONSOLE_SOCKET`, over connections that are kept. Node's own HTTP client takes several times as long.
"use strict";

const { connect } = require("node:net");
const { currentCall } = require("./call.cjs");

/** @typedef {{status: number, head: string, body: string}} Answer */

/** Further connections are closed after their request. */
const MAX_IDLE = 64;

/** @type {Connection[]} */
const idle = [];

/** The server refused a request or cannot be reached, or an invoked function failed. */
class ConsoleError extends Error {
  name = "ConsoleError";

  /**
   * @param {string} message
   * @param {unknown} [body] an invoked function's answer
   */
  constructor(message, code = "upstream_unavailable", status = 502, body = undefined) {
    super(message);
    this.code = code;
    this.status = status;
    this.body = body;
  }
}

class Connection {
  /** @type {{resolve: (answer: Answer) => void, reject: (error: Error) => void} | undefined} */
  #waiting;
  #head = "";
  /** @type {Buffer[]} */
  #parts = [];
  #missing = 0;
  #socket;

  /** @param {string} path */
  constructor(path) {
    this.#socket = connect(path)
      .on("data", (data) => this.#read(/** @type {Buffer} */ (data)))
      .on("error", (error) => this.#closed(error.message))
      .on("close", () => this.#closed("the connection was closed"));
  }

  /** @type {(request: string) => Promise<Answer>} */
  send(request) {
    this.#socket.ref().write(request);
    return new Promise((resolve, reject) => {
      this.#waiting = { resolve, reject };
    });
  }

  /**
   * An answer is always sized.
   * @param {Buffer} data
   */
  #read(data) {
    this.#parts.push(data);
    this.#missing -= data.length;
    if (!this.#head) {
      const start = this.#joined();
      const end = start.indexOf("\r\n\r\n");
      if (end < 0) return;
      this.#head = start.toString("latin1", 0, end);
      this.#parts = [start.subarray(end + 4)];
      const length = Number(/\r\ncontent-length: (\d+)/i.exec(this.#head)?.[1] ?? 0);
      this.#missing = length - this.#parts[0].length;
    }
    if (this.#missing > 0) return;
    const head = this.#head;
    const body = this.#joined().toString();
    this.#waiting?.resolve({ status: Number(head.slice(9, 12)), head, body });
    this.#waiting = undefined;
    this.#head = "";
    this.#parts = [];
    this.#socket.unref();
    if (idle.length < MAX_IDLE && !/\r\nconnection: close/i.test(head)) idle.push(this);
    else this.#socket.destroy();
  }

  #joined() {
    return this.#parts.length === 1 ? this.#parts[0] : Buffer.concat(this.#parts);
  }

  /** @param {string} cause */
  #closed(cause) {
    if (idle.includes(this)) idle.splice(idle.indexOf(this), 1);
    this.#waiting?.reject(
      new ConsoleError(`the server gave no answer on CONSOLE_SOCKET: ${cause}`),
    );
    this.#waiting = undefined;
  }
}

function open() {
  const path = process.env.CONSOLE_SOCKET;
  if (path) return new Connection(path);
  throw new ConsoleError("this function has no server behind it: CONSOLE_SOCKET is not set");
}

/** @type {(method: string, path: string, body?: string, headers?: string) => Promise<Answer>} */
function exchange(method, path, body = "", headers = "") {
  const call = currentCall.getStore();
  let head = `${method} ${path} HTTP/1.1\r\nhost: localhost\r\n${headers}`;
  if (call) head += `x-console-call: ${call.id}\r\n`;
  if (body)
    head += `content-type: application/json\r\ncontent-length: ${Buffer.byteLength(body)}\r\n`;
  return (idle.pop() ?? open()).send(`${head}\r\n${body}`);
}

module.exports = { ConsoleError, exchange };
