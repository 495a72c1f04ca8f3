// Makes a handler's request and response Express's own. Express takes long to load, so that waits until
// the handler touches the response, or one of Express's members of the request.
"use strict";

const { IncomingMessage } = require("node:http");
const { isStream } = require("./bodies.cjs");
const { requireLibrary } = require("./libraries.cjs");
const { parseBody, parseQuery } = require("./parsing.cjs");
const { responsePrototype, send } = require("./send.cjs");
const { callOf, paramsOf } = require("./server.cjs");

/** @import { OneCall as Call } from "./call.cjs" */

/** Set on a response that something will end later, so that the handler's result must not. */
const TAKEN = Symbol("taken");
const NOT_ASCII = /[\u0080-\u00ff]/;
const EXPRESS_MEMBERS =
  `accepts acceptsCharsets acceptsEncodings acceptsLanguages app fresh get header
  host hostname ip ips is param path protocol range secure stale subdomains xhr`.split(/\s+/);

/** Stands where Express's prototype will, and loads it. */
const placeholder = Object.create(IncomingMessage.prototype);
for (const name of EXPRESS_MEMBERS) {
  Object.defineProperty(placeholder, name, {
    get() {
      load();
      return this[name];
    },
    set(value) {
      load();
      this[name] = value;
    },
  });
}
const requestPrototype = Object.create(placeholder);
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

defineLazily("body", (request) => parseBody(request.rawBody, request.headers["content-type"]));
defineLazily("params", paramsOf);
defineLazily("query", ({ originalUrl }) => parseQuery(originalUrl.replace(/^[^?]*\??/, "")));
defineLazily("res", (request) => expressResponse(callOf(request)));

function load() {
  const app = requireLibrary("express", "a handler that uses Express's request or response")();
  // With entity tags, `send` would answer some calls with 304.
  app.disable("etag").enable("trust proxy");
  Object.setPrototypeOf(requestPrototype, app.request);
  Object.setPrototypeOf(responsePrototype, app.response);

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

// These two do for one call what Express's application and router would.

/** @type {(call: Call, rawBody: Buffer) => any} */
function expressRequest(call, rawBody) {
  const request = Object(call.request);
  request.rawBody = rawBody;
  request.originalUrl = request.url;
  request.baseUrl = "";
  const { headers } = request;
  for (const name in headers) {
    // Node reads headers as Latin-1.
    if (NOT_ASCII.test(headers[name]))
      headers[name] = Buffer.from(String(headers[name]), "latin1").toString();
  }
  return request;
}

/** @type {(call: Call) => any} */
function expressResponse(call) {
  if (!isLoaded) load();
  const [request, response] = [Object(call.request), Object(call.response)];
  request.next = (/** @type {unknown} */ error) =>
    error ? call.fail(error) : response.sendStatus(404);
  response.locals = Object.create(null);
  return response.on("pipe", onPipe);
}

module.exports = { TAKEN, expressRequest, requestPrototype };
