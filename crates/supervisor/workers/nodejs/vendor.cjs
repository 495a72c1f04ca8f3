// The `lambda` and `yandex` styles: their context, callback and results. The supervisor makes the event.
"use strict";

const { TYPES } = require("./bodies.cjs");
const { HandlerError } = require("./errors.cjs");
const { loaded } = require("./events.cjs");
const { parseBody } = require("./parsing.cjs");
const { fromLambda, isLambdaResult, isMap } = require("./results.cjs");

/** @import { Config } from "./modules.cjs" */
/** @import { Described } from "./results.cjs" */

/** @param {Config} config */
function setVariables({ handler_style: style, function_name: name }) {
  if (style !== "lambda") return;
  Object.assign(process.env, {
    AWS_LAMBDA_FUNCTION_NAME: name,
    AWS_LAMBDA_FUNCTION_VERSION: "$LATEST",
    AWS_LAMBDA_FUNCTION_MEMORY_SIZE: String(loaded.memoryMb),
    LAMBDA_TASK_ROOT: loaded.root,
  });
}

/**
 * A plain object, since middleware copies it.
 * @type {(config: Config, own: any, event: any, integration: unknown, callback: Function) => object}
 */
function vendorContext(config, own, event, integration, callback) {
  const name = config.function_name;
  const shared = {
    functionName: name,
    memoryLimitInMB: String(loaded.memoryMb),
    getRemainingTimeInMillis: () => own.getRemainingTimeInMillis(),
    waitUntil: own.waitUntil,
    kv: own.kv,
    jobs: own.jobs,
    invoke: own.invoke,
  };
  if (config.handler_style === "yandex") {
    const getPayload = () => {
      if (integration !== "http") return event;
      const body = Buffer.from(event.body, event.isBase64Encoded ? "base64" : "utf8");
      return parseBody(body, event.headers["Content-Type"]) ?? body.toString();
    };
    return { ...shared, requestId: own.requestId, functionVersion: config.revision, getPayload };
  }
  return {
    ...shared,
    awsRequestId: own.requestId,
    functionVersion: "$LATEST",
    invokedFunctionArn: `arn:aws:lambda:local:000000000000:function:${name}`,
    logGroupName: `/aws/lambda/${name}`,
    logStreamName: config.revision,
    callbackWaitsForEmptyEventLoop: true,
    done: callback,
    succeed: (/** @type {unknown} */ result) => callback(null, result),
    fail: (/** @type {unknown} */ error) => callback(error ?? "the handler failed"),
  };
}

/** @type {(isLambda: boolean, integration: unknown, result: any) => Described} */
function responseOf(isLambda, integration, result) {
  if (integration === "raw" && (typeof result === "string" || Buffer.isBuffer(result))) {
    return fromLambda({ statusCode: 200, body: result });
  }
  const isResponse =
    integration === "http"
      ? isMap(result) && (result.statusCode != null || (!isLambda && "body" in result))
      : integration === "direct" && isLambdaResult(result);
  if (!isResponse) {
    const body = JSON.stringify(result) ?? "null";
    return { status: 200, body, headers: { "content-type": TYPES.json } };
  }
  const response = { ...result, statusCode: result.statusCode ?? 200 };
  if (!/^\d+$/.test(response.statusCode)) {
    throw new HandlerError(`the result's statusCode ${response.statusCode} is no number`);
  }
  const [headers, lists] = [result.headers ?? {}, result.multiValueHeaders ?? {}];
  if (!isMap(headers) || !isMap(lists)) return fromLambda(response);
  /** @type {(map: object, name: string) => boolean} */
  const has = (map, name) =>
    Object.keys(map).some((key) => key.toLowerCase() === name.toLowerCase());
  if (!isLambda) {
    response.headers = Object.fromEntries(
      Object.entries(headers).filter(([name]) => !has(lists, name)),
    );
  } else if (!has(headers, "content-type") && !has(lists, "content-type")) {
    response.headers = { ...headers, "content-type": TYPES.json };
  }
  return fromLambda(response);
}

/**
 * The first of the callback and the promise decides. With neither, what the handler returns is its result.
 * @type {(handler: Function, config: Config, invocation: any, own: unknown) => Promise<Described>}
 */
async function invokeVendor(handler, config, invocation, own) {
  const { event } = invocation;
  const integration = invocation.call.request.headers["x-console-integration"];
  const isLambda = config.handler_style === "lambda";
  const result = await new Promise((resolve, reject) => {
    /** @type {(error: unknown, value?: unknown) => void} */
    const callback = (error, value) => (error == null ? resolve(value) : reject(error));
    const returned = handler(
      event,
      vendorContext(config, own, event, integration, callback),
      callback,
    );
    const answersItself = handler.length < 3 && (returned !== undefined || !mayCallBack(handler));
    if (typeof returned?.then === "function") returned.then(resolve, reject);
    else if (answersItself || isLambdaResult(returned)) resolve(returned);
  });
  return responseOf(isLambda, integration, result);
}

/**
 * Lambda waits for an empty event loop, which a server never has. A wrapper hides its callback in `...args`, and
 * `context.succeed` needs none.
 * @param {Function} handler
 */
const mayCallBack = (handler) =>
  /\.\.\.\w+\)|\barguments\b|\[native code\]|\.(succeed|fail|done)\b/.test(String(handler));

module.exports = { invokeVendor, setVariables };
