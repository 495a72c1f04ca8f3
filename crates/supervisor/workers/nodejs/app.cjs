// Serves calls with an application: a request listener, an object with `fetch`, or a server.
"use strict";

const { readFileSync } = require("node:fs");
const { IncomingMessage, ServerResponse } = require("node:http");
const { kindOf } = require("./bodies.cjs");
const { currentCall } = require("./call.cjs");
const { HandlerError } = require("./errors.cjs");
const { requireLibrary } = require("./libraries.cjs");
const { catchListen } = require("./listen.cjs");
const { importFile, isFunction } = require("./modules.cjs");
const { isFetchResponse } = require("./results.cjs");
const { callOf, inherit, onRequest, onUpgrade } = require("./server.cjs");

/** @import { Server } from "node:net" */
/** @import { Config } from "./modules.cjs" */
/** @typedef {(request: any, response: any) => any} Listener */

const HANDLER_WAIT_MS = 3000;
const START_WAIT_MS = 5000;
const COMMENT = /^[ \t]*(\/\/.*|\/\*[\s\S]*?\*\/)/gm;
// Such as `if (isLocal) app.listen(`, which has had its turn once the file has run.
const TOP_LEVEL_LISTEN = /^if\s*\(([^()]|\([^()]*\))*\)[\s{]*([\w ]+=\s*)?[\w.]+\.listen\(/gm;
const NOT_FOUND =
  "neither exports an application nor calls listen(). For a handler, set handler_style to fission or event";

/** @type {(value: any) => boolean} */
const isListener = (value) =>
  isFunction(value) &&
  value.length >= 2 &&
  !/^[^(]*\(\s*(context|ctx|event|\{)/.test(String(value));

/** @type {(value: any) => boolean} */
const isApplication = (value) =>
  isListener(value) || isFunction(value?.fetch) || isFunction(value?.listen);

let isTuned = false;

/** @type {(listener: Listener, app: any) => void} */
function serveListener(listener, app) {
  if (
    !isTuned &&
    app?.request instanceof IncomingMessage &&
    app.response instanceof ServerResponse
  ) {
    // Express sets each object's prototype, which halves its speed unless that changes nothing.
    Object.assign(app, inherit(app.request, app.response));
    isTuned = true;
  }
  onRequest(({ request, response }) => {
    const prefix = request.headers["x-forwarded-prefix"];
    // As for an application that is mounted in Express or Connect.
    if (prefix) {
      Object(request).baseUrl = prefix;
      Object(request).originalUrl = `${prefix}${request.url}`;
    }
    // A rejection is left unhandled, and so fails its call.
    listener(request, response);
  });
}

/** @param {Server} server */
function serveRequestsOf(server) {
  serveListener(
    (request, response) => server.emit("request", request, response),
    server.listeners("request")[0],
  );
}

/** @param {Server} server */
function serveUpgradesOf(server) {
  const serve = () =>
    onUpgrade(({ request, socket }, head) => server.emit("upgrade", request, socket, head));
  if (server.listenerCount("upgrade") > 0) serve();
  else server.on("newListener", (name) => name === "upgrade" && serve());
}

/** @type {(app: any, variables?: Record<string, string>) => Listener} */
function fetchListener(app, variables) {
  const { getRequestListener } = requireLibrary("@hono/node-server", "an application with fetch()");
  /** @type {(request: Request, connection: {incoming: unknown, outgoing: unknown}) => unknown} */
  const answer = (request, connection) => {
    const call = callOf(connection.outgoing);
    const context = {
      waitUntil: call.waitUntil.bind(call),
      passThroughOnException() {},
      props: {},
    };
    const result = app.fetch(request, Object.assign(connection, variables), context);
    return typeof result?.then === "function" ? result.then(checkResponse) : checkResponse(result);
  };
  /** @param {unknown} error */
  const errorHandler = (error) => currentCall.getStore()?.fail(error);
  return getRequestListener(answer, { errorHandler });
}

/** @param {unknown} result */
function checkResponse(result) {
  if (isFetchResponse(result)) return result;
  throw new HandlerError(`fetch() must return a Response, not ${kindOf(result)}`);
}

/** @type {(layers: any[], config: Config) => any} */
function namedExport(layers, { file, symbol, named_export: isNamed }) {
  // The methods of an application, such as `handle`, are no exports.
  const holders = layers.filter((layer) => !isApplication(layer) || kindOf(layer) === "Module");
  const named = holders.map((layer) => layer?.[symbol]).find((value) => value !== undefined);
  if (isApplication(named)) return named;
  if (named !== undefined && isNamed) {
    throw new HandlerError(
      `${symbol} in ${file} is no application. For a handler, set handler_style to fission or event`,
    );
  }
  if (isNamed && !["", "default", "app", "main"].includes(symbol)) {
    throw new HandlerError(`${file} does not export an application named ${symbol}`);
  }
  return undefined;
}

/**
 * Only the text can tell a start that is under way from the idle connections of a file that only exports.
 * @param {string} path
 */
function mayListenLater(path) {
  const text = readFileSync(path, "utf8").replace(COMMENT, "").replace(TOP_LEVEL_LISTEN, "");
  return /\.listen\(/.test(text) || (text.includes("@hono/node-server") && /\bserve\(/.test(text));
}

/** @type {(ms: number) => Promise<void>} */
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms).unref());

/**
 * `untilIdle` resolves when the process has nothing left to wait for.
 * @type {(root: string, config: Config, untilIdle: () => Promise<void>) => Promise<void>}
 */
async function serveApp(root, config, untilIdle) {
  // Otherwise Express shows callers its stack traces. Development dependencies are not installed.
  // Fission's image has this variable, empty.
  if (config.env?.NODE_ENV === undefined) process.env.NODE_ENV ||= "production";
  // The warm-up left a handler's.
  inherit(IncomingMessage.prototype, ServerResponse.prototype);
  /** @type {Server | undefined} */
  let server;
  /** @type {any} */
  let named;
  const listening = new Promise((resolve) => {
    catchListen((found) => {
      server = found;
      serveUpgradesOf(found);
      if (!named || !isListener(named)) serveRequestsOf(found);
      found.once("listening", resolve);
    });
  });
  const layers = await importFile(root, config.file, true);
  named = namedExport(layers, config);
  const app = named ?? [...layers, ...layers.map((layer) => layer?.app)].find(isApplication);
  if (app && !server && mayListenLater(`${root}/${config.file}`)) {
    await Promise.race([listening, untilIdle(), pause(START_WAIT_MS)]);
  }

  if (isListener(app) && (named || !server)) serveListener(app, app);
  else if (server) await listening;
  else if (isFunction(app?.fetch)) serveListener(fetchListener(app, config.env), app);
  else if (isFunction(app?.callback))
    serveListener(app.callback(), app); // Koa
  else if (app) {
    // Fastify, or else a server.
    await app.ready?.();
    serveUpgradesOf(app.server ?? app);
    serveRequestsOf(app.server ?? app);
  } else if (layers.some((layer) => [layer, layer?.[config.symbol]].some(isFunction))) {
    // Most likely a handler, whose open connections would keep us waiting until the timeout.
    await Promise.race([listening, pause(HANDLER_WAIT_MS)]);
    if (!server) throw new HandlerError(`${config.file} ${NOT_FOUND}`);
  } else await listening;
}

module.exports = { NOT_FOUND, serveApp };
