// The adapter's frames: two lengths, a JSON head and a raw body.
"use strict";

/**
 * @typedef {object} CallHead
 * @property {string} id
 * @property {string} method
 * @property {string} path
 * @property {string} query
 * @property {[string, string][]} headers
 * @property {Record<string, string>} params
 * @property {number} timeout_ms
 * @property {number} [max_response_bytes]
 * @property {string} [revision]
 *
 * @typedef {object} AnswerHead
 * @property {number} [status]
 * @property {[string, string][]} [headers]
 * @property {{message: string, trace: string}} [error]
 *
 * @typedef {{head: AnswerHead, body: string | Buffer}} Answer
 */

const LENGTHS_SIZE = 8;

/** @type {(head: object, body?: string | Buffer) => Buffer} */
function pack(head, body = "") {
  const parts = [Buffer.alloc(LENGTHS_SIZE), Buffer.from(JSON.stringify(head)), Buffer.from(body)];
  parts[0].writeUInt32BE(parts[1].length, 0);
  parts[0].writeUInt32BE(parts[2].length, 4);
  return Buffer.concat(parts);
}

/** @type {(frame: Buffer) => number} */
const bodyStart = (frame) => LENGTHS_SIZE + frame.readUInt32BE(0);

/** @type {(frame: Buffer) => string} */
const headText = (frame) => frame.toString("utf8", LENGTHS_SIZE, bodyStart(frame));

module.exports = { pack, bodyStart, headText };
