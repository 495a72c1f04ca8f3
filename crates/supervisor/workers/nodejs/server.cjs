// The HTTP server: makes a call of each request, and shows its caller as the connection's peer.
"use strict";

const { IncomingMessage, ServerResponse, createServer } = require("node:http");
const { Socket, isIPv6 } = require("node:net");
const { Call, currentCall } = require("./call.cjs");

/** @import { OneCall } from "./call.cjs" */

const CALL = Symbol("call");
const CALL_ID = Symbol("call id");
const PARAMS = Symbol("route parameters");
const REFUSAL =
  "HTTP/1.1 400 Bad Request\r\nx-console-done: 1\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/** @type {OneCall | undefined} */
let latest;

const addHeaderLines = Object(IncomingMessage.prototype)._addHeaderLines;

class Request extends IncomingMessage {
  /** @type {OneCall | undefined} */
  [CALL] = undefined;
  [CALL_ID] = "";
  [PARAMS] = "";

  /**
   * Takes the supervisor's headers out before Node makes `headers` of them.
   * @type {(lines: string[], count: number) => void}
   */
  _addHeaderLines(lines, count) {
    // Trailers come this way too.
    if (this.complete) return addHeaderLines.call(this, lines, count);
    this[CALL_ID] = lines[1];
    const shown = lines.slice(2);
    for (let index = 0; index < shown.length; index += 2) {
      if (shown[index] === "x-console-params") this[PARAMS] = shown.splice(index, 2)[1];
    }
    addHeaderLines.call(this, shown, shown.length);
  }
}

class Response extends ServerResponse {
  /** @type {OneCall | undefined} */
  [CALL] = undefined;
  sendDate = false;
  // On each object, since Express replaces the prototype.
  end = end;
}

/**
 * Makes requests and responses inherit from these, and gives their own prototypes.
 * @type {(request: object, response: object) => {request: object, response: object}}
 */
const inherit = (request, response) => ({
  request: Object.setPrototypeOf(Request.prototype, request),
  response: Object.setPrototypeOf(Response.prototype, response),
});

/** @type {(this: any, chunk?: any, encoding?: any, callback?: any) => any} */
function end(chunk, encoding, callback) {
  const call = this[CALL];
  const wasOver = call?.isOver;
  call?.beforeEnd(this);
  try {
    return Object.getPrototypeOf(this).end.call(this, chunk, encoding, callback);
  } catch (error) {
    if (call) call.isOver = wasOver;
    throw error;
  }
}

/** @this {any} */
function onClose() {
  const call = this[CALL];
  if (call.socket[CALL] === call) clearTimeoutOf(call.socket);
  call.closed();
}

/**
 * A call's timeout must not outlast it on the pooled connection.
 * @param {Socket} socket
 */
function clearTimeoutOf(socket) {
  if (!socket.timeout) return;
  Socket.prototype.setTimeout.call(socket, 0);
  // The first listener is Node's.
  for (const listener of socket.listeners("timeout").slice(1)) {
    socket.off("timeout", Object(listener));
  }
}

const connectionPrototype = Object.create(Socket.prototype, {
  remoteAddress: {
    get() {
      // The connection may have gone on to another caller by the time that a call asks.
      const asking = currentCall.getStore();
      return (asking?.socket === this ? asking : this[CALL])?.request.headers["x-forwarded-for"];
    },
  },
  setTimeout: {
    writable: true,
    /** @type {(this: any, ms: number, callback?: () => void) => Socket} */
    value(ms, callback) {
      const asking = currentCall.getStore();
      const isLate = this[CALL]?.isClosed || (asking?.socket === this && asking !== this[CALL]);
      return isLate ? this : Socket.prototype.setTimeout.call(this, ms, callback);
    },
  },
  remoteFamily: {
    get() {
      return this.remoteAddress && (isIPv6(this.remoteAddress) ? "IPv6" : "IPv4");
    },
  },
});

/**
 * A connection's own events come from outside any call.
 * @this {any}
 */
function enterCall() {
  currentCall.enterWith(this[CALL]);
}

/** @type {(request: any, socket: any, response?: any) => OneCall} */
function begin(request, socket, response) {
  const call = new Call(request[CALL_ID], request, socket, response);
  request[CALL] = call;
  socket[CALL] = call;
  clearTimeoutOf(socket);
  socket.encrypted = request.headers["x-forwarded-proto"] === "https";
  latest = call;
  // Unlike `run`, this lasts for the events of the request's body.
  currentCall.enterWith(call);
  if (response) response[CALL] = call;
  (response ?? socket).on("close", onClose);
  return call;
}

const server = createServer({
  IncomingMessage: Request,
  ServerResponse: Object(Response),
  // The supervisor has the limits and the deadlines.
  maxHeaderSize: 1 << 20,
  headersTimeout: 0,
  keepAliveTimeout: 0,
  requestTimeout: 0,
});
server.maxHeadersCount = 0;
server.on("connection", (socket) => {
  if (socket instanceof Socket) Object.setPrototypeOf(socket, connectionPrototype);
  socket.prependListener("close", enterCall);
});

// A request that Node cannot parse never becomes a call, so its refusal says that it is done.
server.on("clientError", (error, socket) => {
  const call = Object(socket)[CALL];
  if (socket.writable && (!call || call.isClosed)) socket.end(REFUSAL, () => socket.destroy());
  else socket.destroy(error);
});

/** @type {(serve: (call: OneCall) => void) => void} */
function onRequest(serve) {
  server.removeAllListeners("request").on("request", (request, response) => {
    const call = begin(request, request.socket, response);
    try {
      serve(call);
    } catch (error) {
      call.fail(error);
    }
  });
}

/**
 * Until this is called, a request for a WebSocket is an ordinary one.
 * @type {(serve: (call: OneCall, head: Buffer) => void) => void}
 */
function onUpgrade(serve) {
  server.removeAllListeners("upgrade").on("upgrade", (request, socket, head) => {
    const call = begin(request, socket);
    // A listener for "data" would start the flow before the application reads.
    const { push } = socket;
    socket.push = (chunk, encoding) => {
      currentCall.enterWith(call);
      return push.call(socket, chunk, encoding);
    };
    socket.on("error", () => socket.destroy()).on("end", () => socket.end());
    try {
      serve(call, head);
    } catch (error) {
      call.fail(error);
    }
  });
}

/** @type {(request: any) => Record<string, string>} */
const paramsOf = (request) => Object.fromEntries(new URLSearchParams(request[PARAMS]));

/** @type {(requestOrResponse: any) => OneCall} */
const callOf = (requestOrResponse) => requestOrResponse[CALL];

const latestCall = () => latest;

module.exports = { callOf, inherit, latestCall, onRequest, onUpgrade, paramsOf, server };
