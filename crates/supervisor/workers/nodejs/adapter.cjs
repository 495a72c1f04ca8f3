// The Fission adapter: its export is the function that Fission's Node server calls.
"use strict";

const { randomUUID } = require("node:crypto");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { buffer } = require("node:stream/consumers");
const { bodyStart, headText, pack } = require("./frames.cjs");
const { load } = require("./function.cjs");

/** @import { IncomingMessage, ServerResponse } from "node:http" */
/** @import { Answer, CallHead } from "./frames.cjs" */
/** @import { Config } from "./modules.cjs" */
/** @typedef {IncomingMessage & {body?: any}} StockRequest */
/** @typedef {Answer & {logs: string, cold: boolean}} Outcome */

const FRAME_TYPE = "application/vnd.fission-console.frame";
const MAX_LOG_BYTES = 65536;
const CUT_NOTE = "\n[log cut at 64 KB]\n";
const REPORT_TIMEOUT_MS = 2000;

const config = readConfig();
/** @type {import("./function.cjs").Serve | undefined} */
let serve;
/** @type {Promise<unknown>} */
let previousCall = Promise.resolve();
const log = Buffer.alloc(MAX_LOG_BYTES + 1);
let logSize = 0;

for (const stream of [process.stdout, process.stderr]) {
  const write = stream.write.bind(stream);
  stream.write = (/** @type {any} */ chunk, /** @type {any[]} */ ...rest) => {
    logSize += Buffer.from(chunk).copy(log, logSize);
    return write(chunk, ...rest);
  };
}

/** @returns {Config} */
function readConfig() {
  const secrets = process.env.CONSOLE_SECRETS_DIR ?? "/secrets";
  /** @type {(folder: string) => string[]} */
  const children = (folder) => fs.readdirSync(folder).map((name) => path.join(folder, name));
  const files = children(secrets).flatMap(children);
  const file = files.map((secret) => path.join(secret, "config.json")).find(fs.existsSync);
  if (!file) throw new Error(`the function's configuration is not under ${secrets}`);
  return JSON.parse(fs.readFileSync(file, "utf8"));
}

/**
 * Runs calls one at a time, as a local worker does, so that each has its own log.
 * @type {(call: string, body: Buffer) => Promise<Outcome>}
 */
function run(call, body) {
  const outcome = previousCall.then(async () => {
    const cold = !serve;
    logSize = 0;
    serve ??= await load(config, path.dirname(__dirname));
    /** @type {Answer} */
    const answer = await new Promise((done) => serve?.(call, body, done));
    const logs =
      logSize > MAX_LOG_BYTES
        ? log.toString("utf8", 0, MAX_LOG_BYTES - CUT_NOTE.length) + CUT_NOTE
        : log.toString("utf8", 0, logSize);
    return { ...answer, logs, cold };
  });
  previousCall = outcome;
  return outcome;
}

/** @type {(request: StockRequest, response: ServerResponse) => Promise<void>} */
async function serveFrame(request, response) {
  const frame = await buffer(request);
  const call = headText(frame);
  const pod = os.hostname();
  response.setHeader("content-type", FRAME_TYPE);
  if (JSON.parse(call).revision !== config.revision) {
    response.end(pack({ stale: true, pod }));
    return;
  }
  const { head, body, logs, cold } = await run(call, frame.subarray(bodyStart(frame)));
  response.end(pack({ ...head, logs, cold, pod }, body));
}

/**
 * Fission's server has already parsed the common types, so those are written out again.
 * @type {(request: StockRequest) => Promise<Buffer>}
 */
async function plainBody(request) {
  const { body } = request;
  if (body === undefined) return buffer(request);
  if (typeof body === "string" || Buffer.isBuffer(body)) return Buffer.from(body);
  const isJson = request.headers["content-type"]?.includes("json");
  return Buffer.from(isJson ? JSON.stringify(body) : require("node:querystring").stringify(body));
}

/** @type {(request: StockRequest, response: ServerResponse) => Promise<void>} */
async function servePlainRequest(request, response) {
  const [pathname, ...query] = (request.url ?? "/").split("?");
  /** @type {CallHead} */
  const call = {
    id: randomUUID(),
    method: request.method ?? "GET",
    path: pathname,
    query: query.join("?"),
    headers: Object.entries(request.headers).map(([name, value]) => [name, String(value)]),
    params: {},
    timeout_ms: config.timeout_ms,
  };
  const started = Date.now();
  const { head, body, logs, cold } = await run(JSON.stringify(call), await plainBody(request));
  const { status = 500, headers = [], error } = head;
  if (error) console.error(`${error.message}\n${error.trace}`);

  const trigger = request.headers["x-fission-timer-name"];
  if (trigger) {
    const timing = { started_at_ms: started, duration_ms: Date.now() - started };
    const { revision } = config;
    await report({ id: call.id, trigger, ...timing, status, cold, error, logs, revision });
  }
  response.statusCode = trigger && status === 404 ? 200 : status;
  for (const [name, value] of headers) response.appendHeader(name, value);
  response.end(error ? "Internal Server Error" : body);
}

/** @param {object} call */
async function report(call) {
  if (!config.report) return;
  try {
    const response = await fetch(config.report.url, {
      method: "POST",
      headers: { "content-type": "application/json", "x-console-report-key": config.report.key },
      body: JSON.stringify(call),
      signal: AbortSignal.timeout(REPORT_TIMEOUT_MS),
    });
    await response.arrayBuffer();
    if (!response.ok) throw new Error(`status ${response.status}`);
  } catch (error) {
    console.error(`could not report a scheduled call: ${error}`);
  }
}

/**
 * With two parameters, Fission's server leaves the response to us.
 * @param {{request: StockRequest, response: ServerResponse}} context
 * @param {(status: number, body: string) => void} callback
 */
module.exports = ({ request, response }, callback) => {
  const handle = request.headers["content-type"] === FRAME_TYPE ? serveFrame : servePlainRequest;
  handle(request, response).catch((error) => {
    console.error(error);
    callback(500, "Internal Server Error");
  });
};
