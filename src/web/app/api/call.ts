// Sending a test request from the browser, and reading its answer.

import type { Pair } from "../lib/pairs";
import { t } from "../text";
import { exchange, headerValue, ROOT, refusal, TOKEN_HEADER, token } from "./http";
import { content, type TestRequest, target } from "./request";
import type { FunctionDetail, Invoked } from "./types";

export interface Answer {
  /** Of the call in history. There is none if the request reached no function. */
  id: string | null;
  /** `null` for a redirect, of which a browser tells a page nothing. */
  status: number | null;
  ms: number;
  headers: Pair[];
  body: Blob;
  /** `null` if the body is not UTF-8. */
  text: string | null;
  /** The test request's headers that a browser does not let a page send. */
  unsent: string[];
}

export async function call(fn: FunctionDetail, testRequest: TestRequest): Promise<Answer> {
  const { method, headers, body } = content(fn, testRequest);
  const sent = new Headers();
  for (const [name, value] of headers) {
    try {
      sent.append(name, headerValue(value));
    } catch {
      throw new Error(t.request.badHeader(name));
    }
  }
  sent.set(TOKEN_HEADER, token());
  // Following a redirect would take the token along.
  const request = new Request(target(fn, testRequest, ROOT), { method, headers: sent, body, redirect: "manual" });
  const unsent = headers.map(([name]) => name).filter((name) => !request.headers.has(name));

  const started = performance.now();
  const response = await exchange(request);
  const reply = fn.url ? await direct(response) : await unwrapped(response);
  const ms = performance.now() - started;
  return { ...reply, ms, unsent, id: response.headers.get("X-Request-Id"), text: await utf8(reply.body) };
}

type Reply = Pick<Answer, "status" | "headers" | "body">;

async function direct(response: Response): Promise<Reply> {
  return { status: response.status || null, headers: [...response.headers], body: await response.blob() };
}

async function unwrapped(response: Response): Promise<Reply> {
  if (!response.ok) throw refusal(response.status, await response.text());
  const { status, headers, response_raw, response_base64 }: Invoked = await response.json();
  const bytes = response_base64 && Uint8Array.from(atob(response_base64), (letter) => letter.charCodeAt(0));
  return {
    status,
    headers: Object.entries(headers),
    body: new Blob([bytes || response_raw], { type: headers["content-type"] }),
  };
}

async function utf8(body: Blob): Promise<string | null> {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(await body.arrayBuffer());
  } catch {
    return null;
  }
}
