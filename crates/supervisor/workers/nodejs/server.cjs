// The HTTP server: makes a call of each request, and shows its caller as the connection's peer.
"use strict";

const { IncomingMessage, ServerResponse, createServer } = require("node:http");
const { isIPv6 } = require("node:net");
const { Call, currentCall } = require("./call.cjs");

/** @import { Duplex } from "node:stream" */

const CALL = Symbol("call");
const CALL_ID = Symbol("call id");
const PARAMS = Symbol("route parameters");

/** @type {Call | undefined} */
let latest;

// These two are no classes, so that `usePrototypes` can change what they make. Their overrides are
// on each object, since Express replaces the prototype.

/** @type {(this: any, socket: Duplex) => void} */
function Request(socket) {
  Object(IncomingMessage).call(this, socket);
  this[CALL] = undefined;
  this[CALL_ID] = "";
  this[PARAMS] = "";
  this._addHeaderLines = hideOwnHeaders;
}

/** @type {(this: any, request: IncomingMessage, options: object) => void} */
function Response(request, options) {
  Object(ServerResponse).call(this, request, options);
  this[CALL] = undefined;
  this.sendDate = false;
  this.end = end;
}

/**
 * Makes requests and responses with these prototypes. An object whose prototype Express must set
 * stays slow for the whole call, which halves Express's speed.
 * @type {(request: object, response: object) => void}
 */
function usePrototypes(request, response) {
  Request.prototype = request;
  Response.prototype = response;
}
usePrototypes(IncomingMessage.prototype, ServerResponse.prototype);

const addHeaderLines = Object(IncomingMessage.prototype)._addHeaderLines;

/** @type {(this: any, lines: string[], count: number) => void} */
function hideOwnHeaders(lines, count) {
  // Trailers come this way too.
  if (this.complete) return addHeaderLines.call(this, lines, count);
  this[CALL_ID] = lines[1];
  const shown = lines.slice(2);
  for (let index = 0; index < shown.length; index += 2) {
    if (shown[index] === "x-console-params") this[PARAMS] = shown.splice(index, 2)[1];
  }
  addHeaderLines.call(this, shown, shown.length);
}

/** @type {(this: any, chunk: any, encoding: any, callback: any) => unknown} */
function end(chunk, encoding, callback) {
  const call = this[CALL];
  const wasOver = call?.isOver;
  call?.beforeEnd(this);
  try {
    return ServerResponse.prototype.end.call(this, chunk, encoding, callback);
  } catch (error) {
    if (call) call.isOver = wasOver;
    throw error;
  }
}

/** @this {any} */
function onClose() {
  this[CALL].closed();
}

/**
 * A header of the call that asks. The connection may have gone on to another caller by then.
 * @type {(socket: any, name: string) => string | undefined}
 */
function forwarded(socket, name) {
  const asking = currentCall.getStore();
  return (asking?.socket === socket ? asking : socket[CALL])?.request.headers[name];
}

/** @type {PropertyDescriptorMap} */
const PEER = {
  remoteAddress: {
    configurable: true,
    get() {
      return forwarded(this, "x-forwarded-for");
    },
  },
  remoteFamily: {
    configurable: true,
    get() {
      const address = forwarded(this, "x-forwarded-for");
      return address && (isIPv6(address) ? "IPv6" : "IPv4");
    },
  },
  encrypted: {
    configurable: true,
    get() {
      return forwarded(this, "x-forwarded-proto") === "https";
    },
  },
};

/**
 * A connection's own events come from outside any call.
 * @this {any}
 */
function enterCall() {
  currentCall.enterWith(this[CALL]);
}

/** @type {(request: any, socket: any, response?: any) => Call} */
function begin(request, socket, response) {
  const call = new Call(request[CALL_ID], request, socket, response);
  request[CALL] = call;
  socket[CALL] = call;
  latest = call;
  // Unlike `run`, this lasts for the events of the request's body.
  currentCall.enterWith(call);
  if (response) response[CALL] = call;
  (response ?? socket).on("close", onClose);
  return call;
}

const server = createServer({
  IncomingMessage: Object(Request),
  ServerResponse: Object(Response),
  // The supervisor has the limits and the deadlines.
  maxHeaderSize: 1 << 20,
  headersTimeout: 0,
  keepAliveTimeout: 0,
  requestTimeout: 0,
});
server.maxHeadersCount = 0;
server.on("connection", (socket) => {
  Object.defineProperties(socket, PEER).prependListener("close", enterCall);
});

/** @type {(serve: (call: Call) => void) => void} */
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
 * @type {(serve: (call: Call, head: Buffer) => void) => void}
 */
function onUpgrade(serve) {
  server.removeAllListeners("upgrade").on("upgrade", (request, socket, head) => {
    const call = begin(request, socket);
    // A listener for "data" would start the flow before the application reads.
    const { push } = socket;
    socket.push = (chunk, encoding) => currentCall.run(call, () => push.call(socket, chunk, encoding));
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

/** @type {(requestOrResponse: any) => Call} */
const callOf = (requestOrResponse) => requestOrResponse[CALL];

const latestCall = () => latest;

module.exports = { callOf, latestCall, onRequest, onUpgrade, paramsOf, server, usePrototypes };
