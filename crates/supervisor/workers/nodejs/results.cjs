// Tells a result that describes a response from one that is data.
"use strict";

const { TYPES } = require("./bodies.cjs");
const { HandlerError } = require("./errors.cjs");

/** @typedef {{status?: number, body?: unknown, headers?: Record<string, any>}} Described */

const FIELDS = ["status", "body", "headers"];
const LAMBDA_FIELDS = [
  "statusCode",
  "statusDescription",
  "headers",
  "multiValueHeaders",
  "cookies",
  "body",
  "isBase64Encoded",
];

/** @type {(value: unknown) => boolean} */
const isMap = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** @type {(value: any) => boolean} */
const isFetchResponse = (value) => value?.[Symbol.toStringTag] === "Response";

/** @type {(result: object, fields: string[]) => boolean} */
const hasOnly = (result, fields) => Object.keys(result).every((key) => fields.includes(key));

/** @type {(result: any) => boolean} */
const isLambdaResult = (result) =>
  isMap(result) && hasOnly(result, LAMBDA_FIELDS) && /^\d+$/.test(result.statusCode);

/**
 * The response that a result describes; `undefined` for data, which is the body of a 200.
 * @type {(result: any, eventStyle: boolean) => Described | undefined}
 */
function describedResponse(result, eventStyle) {
  if (!isMap(result)) return undefined;
  if (isFetchResponse(result)) return fromFetch(result);
  if ("statusCode" in result && hasOnly(result, LAMBDA_FIELDS)) {
    return isLambdaResult(result) ? fromLambda(result) : undefined;
  }
  if (typeof result.status !== "number") {
    const isBare = result.status === undefined && "body" in result && hasOnly(result, FIELDS);
    return isBare ? result : undefined;
  }
  if (hasOnly(result, FIELDS)) return result;
  if (eventStyle) return undefined;
  // Fission ignores the fields beside a body, and these two statuses can have none.
  if (result.body !== undefined || result.status === 204 || result.status === 304) return result;
  if (!isMap(result.headers)) return { status: result.status, body: result };
  const { headers, ...body } = result;
  return { status: result.status, body, headers };
}

/** @type {(response: Response) => Described} */
function fromFetch(response) {
  if (response.bodyUsed) throw new HandlerError("the body of the Response has already been read");
  /** @type {Record<string, string[]>} */
  const headers = Object.create(null);
  for (const [name, value] of response.headers) headers[name] = [...(headers[name] ?? []), value];
  // `fetch` has decoded the body that it got, and left these as they were.
  if (response.url && /gzip|deflate|br/.test(response.headers.get("content-encoding") ?? "")) {
    delete headers["content-encoding"];
    delete headers["content-length"];
  }
  return { status: response.status, body: response.body, headers };
}

/** @type {(result: Record<string, any>) => Described} */
function fromLambda(result) {
  const groups = [result.headers ?? {}, result.multiValueHeaders ?? {}];
  if (!groups.every(isMap)) throw new HandlerError("the result's headers must map names to values");
  /** @type {Record<string, string[]>} */
  const headers = Object.create(null);
  for (const group of [...groups, { "set-cookie": result.cookies }]) {
    for (const [name, given] of Object.entries(group)) {
      const values = [headers[name.toLowerCase()], given].flat().filter((value) => value != null);
      if (values.length) headers[name.toLowerCase()] = [...new Set(values.map(String))];
    }
  }
  let { body } = result;
  if (typeof body === "string" && result.isBase64Encoded === true) body = fromBase64(body);
  if (typeof body === "string") headers["content-type"] ??= [TYPES.text];
  return { status: Number(result.statusCode), body, headers };
}

/** @param {string} text */
function fromBase64(text) {
  try {
    // `Buffer.from` alone would skip what is not base64.
    return Buffer.from(atob(text), "latin1");
  } catch {
    throw new HandlerError("the result has isBase64Encoded, but its body is not base64");
  }
}

/** @type {(status: unknown) => number} */
function checkStatus(status) {
  const code = Number(status);
  if (Number.isInteger(code) && code >= 200 && code <= 599) return code;
  throw new HandlerError(`the status ${status} is not 200 to 599`);
}

module.exports = {
  checkStatus,
  describedResponse,
  fromLambda,
  isFetchResponse,
  isLambdaResult,
  isMap,
};
