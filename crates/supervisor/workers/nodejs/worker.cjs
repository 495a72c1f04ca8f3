// The local worker: serves one function over the socket on descriptor 3.
//
// It waits in a blocking read, which is the cheapest way, for as long as the function has no use
// for the event loop. From the first timer or connection on, it waits in the event loop, so that
// those keep working between calls.
"use strict";

const { readSync, realpathSync, writeSync } = require("node:fs");
const { Writable } = require("node:stream");
const { LENGTHS_SIZE, bodyStart, frameSize, headText, pack } = require("./frames.cjs");
const { load } = require("./function.cjs");

/** @import { Answer, AnswerHead } from "./frames.cjs" */

const SOCKET = 3;
const BUFFER_SIZE = 65536;
// Node reports rejected promises and tidies up only when its loop turns.
const CALLS_PER_TURN = 128;
const NO_BODY = Buffer.alloc(0);
const BATCH_WINDOW = 0.01;
const BATCH_DROPPED = Buffer.alloc(LENGTHS_SIZE);
const LOG_MARK = Buffer.from("\0next call\0");
const seconds = process.uptime;

const input = Buffer.allocUnsafeSlow(BUFFER_SIZE);
const output = Buffer.allocUnsafeSlow(BUFFER_SIZE);
/** @type {import("./function.cjs").Serve} */
let serve;
/** @type {import("node:net").Socket | undefined} */
let socket;
/** @type {AnswerHead | undefined} */
let headInOutput;
let calls = 0;
let loopTurned = false;
/** @type {Buffer} The frames of the calls that have yet to start. */
let batch = NO_BODY;
let batchCloses = 0;
let answeredAt = 0;

/** @type {(descriptor: number, data: Buffer, size?: number) => void} */
function writeAll(descriptor, data, size = data.length) {
  for (let sent = 0; sent < size; ) {
    try {
      sent += writeSync(descriptor, data, sent, size - sent);
    } catch (error) {
      // A child process may have made the shared log pipe non-blocking.
      if (Object(error).code !== "EAGAIN") throw error;
    }
  }
}

/** @type {(buffer: Buffer, filled: number, atLeast: number) => number} */
function fill(buffer, filled, atLeast) {
  while (filled < atLeast) {
    const count = readSync(SOCKET, buffer, filled, buffer.length - filled, null);
    if (count === 0) process.exit(0);
    filled += count;
  }
  return filled;
}

/** @type {(buffer: Buffer) => Buffer} */
function readFrame(buffer) {
  const filled = fill(buffer, 0, LENGTHS_SIZE);
  const size = frameSize(buffer);
  if (size <= filled) return buffer;
  const frame = Buffer.allocUnsafe(size);
  fill(frame, buffer.copy(frame, 0, 0, filled), size);
  return frame;
}

/** @param {Buffer} frame */
function serveFrame(frame) {
  const start = bodyStart(frame);
  const end = frameSize(frame);
  if (start === LENGTHS_SIZE) {
    batch = frame.subarray(start, end);
    batchCloses = answeredAt + BATCH_WINDOW;
    serveFromBatch();
    return;
  }
  // A copy, since the handler may keep it and the frame's buffer is reused.
  const body = start === end ? NO_BODY : Buffer.from(frame.subarray(start, end));
  serve(headText(frame), body, answer);
}

function serveFromBatch() {
  const frame = batch;
  batch = batch.subarray(frameSize(frame));
  serveFrame(frame);
}

function dropBatch() {
  if (batch.length === 0) return;
  batch = NO_BODY;
  if (socket) socket.write(BATCH_DROPPED);
  else writeAll(SOCKET, BATCH_DROPPED);
}

function serveNext() {
  // Only after the answer is out: the server takes the rest back if it finds none in time.
  if (batch.length > 0 && seconds() < batchCloses) {
    writeAll(1, LOG_MARK);
    serveFromBatch();
  } else {
    dropBatch();
    serveFrame(readFrame(input));
  }
}

/** @param {Answer} answer */
function answer({ head, body }) {
  answeredAt = seconds();
  if (socket) {
    socket.write(pack(head, body));
    dropBatch();
    return;
  }
  if (head !== headInOutput)
    headInOutput = pack(head).copy(output) < BUFFER_SIZE ? head : undefined;
  const start = bodyStart(output);
  // A character takes three bytes at most.
  if (typeof body === "string" && start + body.length * 3 < BUFFER_SIZE) {
    const size = output.write(body, start);
    output.writeUInt32BE(size, 4);
    writeAll(SOCKET, output, start + size);
  } else {
    writeAll(SOCKET, pack(head, body));
  }
  SETTLED.then(afterMicrotasks);
}

const SETTLED = Promise.resolve();
const afterMicrotasks = () => process.nextTick(awaitCall);

function awaitCall() {
  if (loopTurned || process.getActiveResourcesInfo().length > 0) {
    dropBatch();
    waitInEventLoop();
  } else if (calls++ % CALLS_PER_TURN === 0) setImmediate(watchLoopAndServe);
  else serveNext();
}

function watchLoopAndServe() {
  loopTurned = false;
  setImmediate(() => (loopTurned = true)).unref();
  serveNext();
}

function waitInEventLoop() {
  if (socket) return;
  /** @type {Buffer[]} */
  let chunks = [];
  let received = 0;
  socket = new (require("node:net").Socket)({ fd: SOCKET });
  socket.on("close", () => process.exit(0));
  socket.on("data", (/** @type {Buffer} */ chunk) => {
    chunks.push(chunk);
    received += chunk.length;
    if (chunks[0].length < LENGTHS_SIZE) chunks = [Buffer.concat(chunks)];
    if (received < LENGTHS_SIZE || received < frameSize(chunks[0])) return;
    const frame = chunks.length === 1 ? chunks[0] : Buffer.concat(chunks);
    chunks = [];
    received = 0;
    serveFrame(frame);
  });
}

/**
 * Node's own streams may hold output back, and a call's log must be out before its answer.
 * @type {(name: "stdout" | "stderr", fd: number) => void}
 */
function writeAtOnce(name, fd) {
  const stream = new Writable({
    write(chunk, _encoding, done) {
      writeAll(fd, chunk);
      done();
    },
  });
  Object.defineProperty(process, name, { value: Object.assign(stream, { fd }) });
}

async function main() {
  writeAtOnce("stdout", 1);
  writeAtOnce("stderr", 2);
  writeAll(SOCKET, pack({ ready: true }));
  // The first call may be right behind this frame, so nothing is read ahead.
  const first = JSON.parse(headText(readFrame(Buffer.alloc(LENGTHS_SIZE))));
  serve = await load(first.load, realpathSync(first.root));
  // A handler that never answers meets its timeout, rather than ending the process.
  process.on("beforeExit", waitInEventLoop);
  setImmediate(afterMicrotasks);
}

main();
