// Catches an application's `listen()`, so that its server gets our calls and opens no port.
"use strict";

const http = require("node:http");
const net = require("node:net");
const { currentCall } = require("./call.cjs");

// What `address()` says when the application left the port to the system.
const ANY_PORT = 8080;

/** @type {(server: net.Server) => boolean} */
const speaksHttp = (server) => server instanceof http.Server || server.listenerCount("request") > 0;

/** @type {(server: net.Server, port: number, callback?: () => void) => void} */
function pretendToListen(server, port, callback) {
  let listening = true;
  Object.defineProperty(server, "listening", { get: () => listening, configurable: true });
  server.address = () => ({ address: "127.0.0.1", family: "IPv4", port });
  server.close = (closed) => {
    listening = false;
    if (closed) server.once("close", closed);
    process.nextTick(() => server.emit("close"));
    return server;
  };
  if (callback) server.once("listening", callback);
  process.nextTick(() => server.emit("listening"));
}

/**
 * Gives `found` the first HTTP server that listens outside a call. Servers on other ports really listen.
 * @type {(found: (server: net.Server) => void) => void}
 */
function catchListen(found) {
  const { listen } = net.Server.prototype;
  /** @type {number | undefined} */
  let caughtPort;
  /** @type {(this: net.Server, ...values: any[]) => net.Server} */
  net.Server.prototype.listen = function (...values) {
    const port = Number(values[0]?.port ?? values[0]) || 0;
    const isFirst = caughtPort === undefined;
    // Fastify listens on each address of `localhost`.
    const isApplication = speaksHttp(this) && (isFirst || port === caughtPort);
    if (!isApplication || currentCall.getStore()) return Reflect.apply(listen, this, values);
    caughtPort = port || ANY_PORT;
    pretendToListen(
      this,
      caughtPort,
      values.find((value) => typeof value === "function"),
    );
    if (isFirst) found(this);
    return this;
  };
}

module.exports = { catchListen };
