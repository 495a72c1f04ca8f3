// Sending a test request from the browser, and reading its answer.

import type { Pair } from "../lib/pairs";
import { t } from "../text";
import { type Body, readBody } from "./body";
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
  body: Body;
  /** It came bit by bit, with no length given. */
  streamed: boolean;
  /** The test request's headers that a browser does not let a page send. */
  unsent: string[];
}

/** `onProgress` gets an answer that takes a while, as far as it has come. `signal` stops it. */
export async function call(
  fn: FunctionDetail,
  testRequest: TestRequest,
  signal: AbortSignal,
  onProgress: (answer: Answer) => void,
): Promise<Answer> {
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
  const request = new Request(target(fn, testRequest, ROOT), {
    method,
    headers: sent,
    body,
    redirect: "manual",
    signal,
  });
  const unsent = headers.map(([name]) => name).filter((name) => !request.headers.has(name));

  const started = performance.now();
  const response = await exchange(request);
  const reply = fn.url ? direct(response) : await unwrapped(response);
  // The server adds this policy to every answer of a function, and to none of its own refusals.
  const hasRun = !fn.url || response.status >= 500 || response.headers.has("Content-Security-Policy");
  let streamed = false;
  const answer = (body: Body): Answer => ({
    id: hasRun ? response.headers.get("X-Request-Id") : null,
    status: reply.status,
    ms: performance.now() - started,
    headers: reply.headers,
    body,
    streamed,
    unsent,
  });
  return answer(
    await readBody(reply.content, signal, (body) => {
      streamed = !response.headers.has("Content-Length");
      onProgress(answer(body));
    }),
  );
}

type Reply = Pick<Answer, "status" | "headers"> & { content: Response };

function direct(response: Response): Reply {
  return { status: response.status || null, headers: [...response.headers], content: response };
}

async function unwrapped(response: Response): Promise<Reply> {
  if (!response.ok) throw refusal(response.status, await response.text());
  const { status, headers, response_raw, response_base64 }: Invoked = await response.json();
  const bytes = response_base64 && Uint8Array.from(atob(response_base64), (letter) => letter.charCodeAt(0));
  const content = new Response(new Blob([bytes || response_raw], { type: headers["content-type"] }));
  return { status, headers: Object.entries(headers), content };
}
