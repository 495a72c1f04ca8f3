// The worker's process: its start, its output, its uncaught errors and its end.
"use strict";

const { once } = require("node:events");
const { existsSync, realpathSync } = require("node:fs");
const { Socket } = require("node:net");
const { dirname } = require("node:path");
const { Duplex, Writable } = require("node:stream");
const { currentCall } = require("./call.cjs");
const { HandlerError } = require("./errors.cjs");
const { emit, emitError, loaded, writeLog } = require("./events.cjs");
const { serveHandler } = require("./handler.cjs");
const { importHandler } = require("./modules.cjs");
const { latestCall, server } = require("./server.cjs");
const { setVariables } = require("./vendor.cjs");

/** @import { Config } from "./modules.cjs" */

const [LISTENER, CONTROL] = [3, 4];
const BACKLOG = 4096;
const SHUTDOWN_MS = 2000;

/**
 * Node's own streams may hold output back, and a call's log must be out before its answer.
 * @type {(name: "stdout" | "stderr", fd: number) => void}
 */
function capture(name, fd) {
  const stream = new Writable({
    write(chunk, _encoding, done) {
      const call = currentCall.getStore();
      if (call) emit("log", call.id, chunk);
      else writeLog(chunk);
      done();
    },
  });
  // pino writes to the descriptor, and later, unless it finds that `write` was replaced.
  Object.assign(stream, { fd, write: stream.write.bind(stream) });
  Object.defineProperty(process, name, { value: stream, configurable: true });
}

/** The signal reaches none of the user's listeners, which would end running calls. `shutDown` calls them. */
function ignoreSigterm() {
  // Node binds a signal to what `process.emit` is when its first listener is added.
  const { emit } = process;
  process.emit = /** @type {any} */ (
    (/** @type {string} */ name, /** @type {unknown[]} */ ...values) =>
      name !== "SIGTERM" && Reflect.apply(emit, process, [name, ...values])
  );
  process.on("SIGTERM", () => {});
  process.emit = emit;
}

function shutDown() {
  if (process.listenerCount("SIGTERM") <= 1) process.exit(0);
  currentCall.enterWith(undefined);
  server.close();
  setTimeout(() => process.exit(0), SHUTDOWN_MS).unref();
  process.emit("SIGTERM", "SIGTERM");
}

/** Serves one call in memory, so that the function's first does not wait for Node to compile it all. */
async function warmUp() {
  const config = { function_name: "", file: "", symbol: "", handler_style: "event", timeout_ms: 0 };
  serveHandler(async () => ({ status: 200, body: {} }), config);
  const connection = new Duplex({
    read() {},
    write(_chunk, _encoding, done) {
      done();
      setImmediate(() => this.destroy());
    },
  });
  server.emit("connection", connection);
  connection.push("POST / HTTP/1.1\r\nx-console-call: -\r\nhost: a\r\ncontent-length: 2\r\n\r\n{}");
  await once(connection, "close");
}

/** @type {(control: Socket) => Promise<string>} */
function readLine(control) {
  let text = "";
  return new Promise((resolve) => {
    control.setEncoding("utf8").on("data", (chunk) => {
      text += chunk;
      if (text.endsWith("\n")) resolve(text);
    });
  });
}

/**
 * Fails too if the code throws outside its own stack, or has nothing left to wait for.
 * @type {(root: string, config: Config) => Promise<void>}
 */
async function load(root, config) {
  setVariables(config);
  Object.assign(process.env, config.env);
  // As `npm start` does, so that a child process finds the packages' programs, and this Node.
  const programs = `${root}/node_modules/.bin`;
  if (existsSync(programs))
    process.env.PATH = `${programs}:${dirname(process.execPath)}:${process.env.PATH}`;
  process.chdir(root);
  const app = config.handler_style === "app" && require("./app.cjs");
  /** @type {(error: unknown) => void} */
  let fail = () => {};
  /** @type {(() => void)[]} */
  const awaitingIdle = [];
  /** @type {() => Promise<void>} */
  const untilIdle = () => new Promise((resolve) => awaitingIdle.push(resolve));
  const stalled = () => {
    const resume = awaitingIdle.pop();
    const cause = app ? app.NOT_FOUND : "awaits what never settles";
    if (resume) setImmediate(resume);
    else fail(new HandlerError(`${config.file} ${cause}`));
  };
  await new Promise((resolve, reject) => {
    fail = reject;
    process.on("uncaughtException", fail).on("beforeExit", stalled);
    const serving = app
      ? app.serveApp(root, config, untilIdle)
      : importHandler(root, config).then((handler) => serveHandler(handler, config));
    serving.then(resolve, reject);
  });
  process.off("uncaughtException", fail).off("beforeExit", stalled);
}

/** @type {(config: Config, error: unknown, origin: string) => void} */
function onUncaught(config, error, origin) {
  let call = currentCall.getStore();
  // A callback of a connection that was opened while loading descends from no call.
  if (!call && origin === "uncaughtException" && (config.concurrency ?? 1) === 1) {
    call = latestCall()?.isOver ? undefined : latestCall();
  }
  if (call) call.fail(error);
  else console.error(error);
}

async function main() {
  delete process.env.CONSOLE_IMAGE;
  delete process.env.CONSOLE_LIBRARIES;
  capture("stdout", 1);
  capture("stderr", 2);
  ignoreSigterm();
  const control = new Socket({ fd: CONTROL }).on("error", () => {}).on("close", shutDown);
  // In a task of its own, since its call stays with the code that follows it.
  await new Promise((resolve) => setImmediate(() => resolve(warmUp())));
  server.removeAllListeners("request").listen({ fd: LISTENER }, BACKLOG).unref();

  const { root, memory_mb: memoryMb, config } = JSON.parse(await readLine(control));
  Object.assign(loaded, { root: realpathSync.native(root), memoryMb });
  control.unref();
  try {
    await load(loaded.root, config);
    process.on("uncaughtException", (error, origin) => onUncaught(config, error, origin));
    emit("loaded");
  } catch (error) {
    emitError(error);
  }
  control.ref();
}

main();
