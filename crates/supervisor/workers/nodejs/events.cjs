// The worker's events, which it writes into the log's pipe.
"use strict";

const { writeSync } = require("node:fs");
const { describeError } = require("./errors.cjs");

const LOG = 1;
// With its head, an event stays within the 4,096 bytes that a pipe never splits.
const MAX_TEXT = 4000;
const PAUSE = new Int32Array(new SharedArrayBuffer(4));

const mark = process.env.CONSOLE_MARK;
delete process.env.CONSOLE_MARK;

/** What errors are described by, once the function is known. */
const loaded = { root: "", memoryMb: 0 };

/** @param {Uint8Array} bytes */
function writeLog(bytes) {
  for (let sent = 0; sent < bytes.length; ) {
    try {
      sent += writeSync(LOG, bytes, sent);
    } catch (error) {
      // A child process may have made the shared pipe non-blocking.
      if (Object(error).code !== "EAGAIN") process.exit(1);
      Atomics.wait(PAUSE, 0, 0, 1);
    }
  }
}

/**
 * A long text takes several events.
 * @type {(kind: string, id?: string, text?: Uint8Array) => void}
 */
function emit(kind, id = "-", text = Buffer.alloc(0)) {
  let start = 0;
  do {
    const part = text.subarray(start, start + MAX_TEXT);
    writeLog(Buffer.concat([Buffer.from(`\0${mark} ${kind} ${id} ${part.length}\n`), part]));
    start += MAX_TEXT;
  } while (start < text.length);
}

/** @type {(error: any) => boolean} */
const isFailedAllocation = (error) =>
  error?.code === "ERR_MEMORY_ALLOCATION_FAILED" ||
  (error instanceof RangeError && error.message === "Array buffer allocation failed");

/**
 * Says that a call failed, or with no id, that loading did.
 * @type {(error: unknown, id?: string) => void}
 */
function emitError(error, id) {
  let { message, trace } = describeError(error, loaded.root);
  if (isFailedAllocation(error)) {
    emit("retire");
    message = `the function ran out of memory: its limit is ${loaded.memoryMb} MB`;
  }
  if (trace) emit("trace", id, Buffer.from(trace));
  emit("error", id, Buffer.from(message).subarray(0, MAX_TEXT));
}

module.exports = { emit, emitError, loaded, writeLog };
