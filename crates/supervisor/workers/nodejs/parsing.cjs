// Reads a request's body for a handler: as its `event`, or as `request.body`.
"use strict";

const querystring = require("node:querystring");
const { BadRequest } = require("./errors.cjs");

const FORM = "application/x-www-form-urlencoded";

/** @type {(contentType?: string) => string} */
const mediaType = (contentType = "") => contentType.split(";")[0].trim().toLowerCase();

/** @type {(contentType?: string) => string | undefined} */
const charsetIn = (contentType = "") => /;\s*charset="?([^";\s]+)/i.exec(contentType)?.[1];

/** @type {(type: string) => boolean} */
const isJson = (type) => type === "application/json" || type.endsWith("+json");

/** @type {(type: string) => boolean} */
const isText = (type) => isJson(type) || type === FORM || /^text\/|[/+]xml$/.test(type);

const UTF8 = new TextDecoder("utf-8", { fatal: true });

/** @type {(bytes: Buffer, charset?: string) => string} */
function decode(bytes, charset = "utf-8") {
  try {
    const isUtf8 = charset.toLowerCase() === "utf-8";
    return (isUtf8 ? UTF8 : new TextDecoder(charset, { fatal: true })).decode(bytes);
  } catch (error) {
    if (error instanceof RangeError) throw new BadRequest(`the charset ${charset} is not known`);
    throw new BadRequest(`the request's body is not valid ${charset}`);
  }
}

/** @type {(text: string, otherwise: (text: string) => unknown) => unknown} */
function parseJson(text, otherwise) {
  try {
    return text ? JSON.parse(text) : {};
  } catch {
    return otherwise(text);
  }
}

/** @type {(text: string, decoder?: (text: string) => string) => querystring.ParsedUrlQuery} */
const parseQuery = (text, decoder) =>
  querystring.parse(text, "&", "=", { maxKeys: 0, decodeURIComponent: decoder });

/** @type {(body: Buffer, charset?: string) => unknown} */
function parseForm(body, charset) {
  /** @type {(escaped: string, hex: string) => string} */
  const byte = (_escaped, hex) => String.fromCharCode(Number.parseInt(hex, 16));
  /** @type {(text: string) => string} */
  const read = (text) =>
    decode(Buffer.from(text.replace(/%([\da-f]{2})/gi, byte), "latin1"), charset);
  const text = body.toString("latin1");
  // The parser hides its decoder's errors, so the whole is tried first.
  read(text);
  return parseQuery(text, read);
}

/** @type {(body: Buffer, contentType?: string) => unknown} */
function parseEvent(body, contentType) {
  if (body.length === 0) return {};
  const charset = charsetIn(contentType);
  if (charset && isText(mediaType(contentType))) return parseJson(decode(body, charset), String);
  // It may be no text at all, for a handler that reads `rawBody`.
  return parseJson(body.toString().replace(/^\uFEFF/, ""), String);
}

/** @type {(body: Buffer, contentType?: string) => unknown} */
function parseBody(body, contentType) {
  const [type, charset] = [mediaType(contentType), charsetIn(contentType)];
  if (isJson(type)) {
    return parseJson(decode(body, charset), () => {
      throw new BadRequest("the request's body is not valid JSON");
    });
  }
  if (type === FORM) {
    // `curl -d` labels JSON as a form.
    const text = decode(body, charset);
    const asForm = () => parseForm(body, charset);
    return /^\s*[[{]/.test(text) ? parseJson(text, asForm) : asForm();
  }
  if (type.startsWith("text/")) return decode(body, charset);
  return type === "application/octet-stream" ? body : undefined;
}

module.exports = { parseBody, parseEvent, parseQuery };
