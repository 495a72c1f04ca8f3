// Makes a handler's request and response Express's own. Express is loaded when one is first touched.
"use strict";

const { IncomingMessage } = require("node:http");
const { isStream } = require("./bodies.cjs");
const { requireLibrary } = require("./libraries.cjs");
const { parseBody, parseQuery } = require("./parsing.cjs");
const { responsePrototype, send } = require("./send.cjs");
const { callOf, paramsOf } = require("./server.cjs");

/** @import { Call } from "./call.cjs" */

/** Set on a response that something will end later, so that the handler's result must not. */
const TAKEN = Symbol("taken");
const NOT_ASCII = /[\u0080-\u00ff]/;
const requestPrototype = Object.create(IncomingMessage.prototype);
let isLoaded = false;

/**
 * A request's member that is worked out when it is first read, and that middleware may replace.
 * @type {(name: string, compute: (request: any) => unknown) => void}
 */
function defineLazily(name, compute) {
  const kept = Symbol(name);
  Object.defineProperty(requestPrototype, name, {
    configurable: true,
    get() {
      if (!(kept in this)) this[kept] = compute(this);
      return this[kept];
    },
    set(value) {
      this[kept] = value;
    },
  });
}

function load() {
  const app = requireLibrary("express", "context.request or context.response")();
  // With entity tags, `send` would answer some calls with 304.
  app.disable("etag").enable("trust proxy");
  Object.setPrototypeOf(requestPrototype, app.request);
  Object.setPrototypeOf(responsePrototype, app.response);

  defineLazily("body", (request) => parseBody(request.rawBody, request.headers["content-type"]));
  defineLazily("params", paramsOf);
  defineLazily("query", ({ originalUrl }) => parseQuery(originalUrl.replace(/^[^?]*\??/, "")));

  /** @type {(this: any, body: unknown) => unknown} */
  responsePrototype.send = function (body) {
    if (!isStream(body)) return app.response.send.call(this, body);
    this[TAKEN] = true;
    send(callOf(this), this, this.statusCode, body);
    return this;
  };
  for (const name of ["render", "sendFile"]) {
    /** @type {(this: any, ...values: unknown[]) => unknown} */
    responsePrototype[name] = function (...values) {
      this[TAKEN] = true;
      return app.response[name].apply(this, values);
    };
  }
  isLoaded = true;
}

/** @type {(this: any, source: any) => void} */
function onPipe(source) {
  this[TAKEN] = true;
  const call = callOf(this);
  source.on("error", (/** @type {unknown} */ error) => call.fail(error));
  if (source !== call.request) this.on("close", () => call.wasLeft && source.destroy?.());
}

/**
 * Does for one call what Express's application and router would.
 * @type {(call: Call, rawBody: Buffer) => void}
 */
function dress(call, rawBody) {
  if (!isLoaded) load();
  const [request, response] = [Object(call.request), Object(call.response)];
  request.res = response;
  request.rawBody = rawBody;
  request.originalUrl = request.url;
  request.baseUrl = "";
  request.next = (/** @type {unknown} */ error) => (error ? call.fail(error) : response.sendStatus(404));
  response.locals = Object.create(null);
  response.on("pipe", onPipe);
  const { headers } = request;
  for (const name in headers) {
    // Node reads headers as Latin-1.
    if (NOT_ASCII.test(headers[name])) headers[name] = Buffer.from(String(headers[name]), "latin1").toString();
  }
}

module.exports = { TAKEN, dress, requestPrototype };
