// A trial request to a function: sending it, and spelling it for curl.

import { t } from "../text";
import { functionPath } from ".";
import { exchange, headerValue, ROOT, refusal, TOKEN_HEADER, token } from "./http";
import type { FunctionDetail, Invoked } from "./types";

export type Pair = [name: string, value: string];

export interface Trial {
  method: string;
  /** Below the tenant's prefix. */
  path: string;
  query: Pair[];
  headers: Pair[];
  body: string;
}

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
  /** The trial's headers that a browser does not let a page send. */
  unsent: string[];
}

export const takesBody = (method: string): boolean => method !== "GET" && method !== "HEAD";

export const named = (pairs: Pair[]): Pair[] =>
  pairs.map(([name, value]): Pair => [name.trim(), value]).filter(([name]) => name);

/** Splits a route's URL into the server's base, `fn/<prefix>`, and the rest. */
export function splitUrl(url: string): { base: string; prefix: string; path: string } | undefined {
  const [, base, prefix, path] = url.match(/^(.*?\/)(fn\/[0-9a-f]{12})(\/.*|)$/) ?? [];
  return base && prefix ? { base, prefix, path: path || "/" } : undefined;
}

/** A function with no route is reached through `invoke`. */
function target(fn: FunctionDetail, trial: Trial, root: string | URL): URL {
  const route = splitUrl(fn.url);
  // Resolved alone first, so that `..` cannot climb out of the prefix.
  const below = new URL(`http://path/${trial.path.trim().replace(/^\//, "")}`);
  const url = new URL(route ? route.prefix + below.pathname + below.search : `${functionPath(fn.name)}/invoke`, root);
  const query = named(trial.query).map((pair) => pair.map(encodeURIComponent).join("="));
  url.search = [url.search.slice(1), ...query].filter(Boolean).join("&");
  return url;
}

function content(fn: FunctionDetail, trial: Trial): { method: string; headers: Pair[]; body?: string } {
  const method = fn.url ? trial.method : "POST";
  const headers = named(trial.headers);
  const body = takesBody(method) && trial.body ? trial.body : undefined;
  if (body && !headers.some(([name]) => name.toLowerCase() === "content-type")) {
    headers.push(["Content-Type", isJson(body) ? "application/json" : "text/plain; charset=utf-8"]);
  }
  return { method, headers, body };
}

export function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

export async function call(fn: FunctionDetail, trial: Trial): Promise<Answer> {
  const { method, headers, body } = content(fn, trial);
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
  const request = new Request(target(fn, trial, ROOT), { method, headers: sent, body, redirect: "manual" });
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

/** For a POSIX shell. The token is left to `$CONSOLE_TOKEN`, so that the line is safe to share. */
export function asCurl(fn: FunctionDetail, trial: Trial): string {
  const quoted = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;
  const { method, headers, body } = content(fn, trial);
  const url = target(fn, trial, splitUrl(fn.url)?.base ?? ROOT).href;
  const verb = { GET: "", HEAD: " --head" }[method] ?? ` -X ${method}`;
  return [
    `curl${verb}${/[[\]{}]/.test(url) ? " --globoff" : ""} ${quoted(url)}`,
    ...(fn.public && fn.url ? [] : [`-H "${TOKEN_HEADER}: $CONSOLE_TOKEN"`]),
    ...headers.map(([name, value]) => `-H ${quoted(value.trim() ? `${name}: ${value}` : `${name};`)}`),
    ...(body ? [`--data-raw ${quoted(body)}`] : []),
  ].join(" \\\n  ");
}
