// A test request to a function: where it goes, and what it carries.

import { isJson } from "../lib/json";
import { named, type Pair } from "../lib/pairs";
import { functionPath } from ".";
import type { FunctionDetail } from "./types";

export interface TestRequest {
  method: string;
  /** Below the tenant's prefix. */
  path: string;
  query: Pair[];
  headers: Pair[];
  body: string;
}

export const takesBody = (method: string): boolean => method !== "GET" && method !== "HEAD";

/** Splits a route's URL into the server's base, `fn/<prefix>`, and the rest. */
export function splitUrl(url: string): { base: string; prefix: string; path: string } | undefined {
  const [, base, prefix, path] = url.match(/^(.*?\/)(fn\/[0-9a-f]{12})(\/.*|)$/) ?? [];
  return base && prefix ? { base, prefix, path: path || "/" } : undefined;
}

/** A function with no route is reached through `invoke`. */
export function target(fn: FunctionDetail, request: TestRequest, root: string | URL): URL {
  const route = splitUrl(fn.url);
  // Resolved alone first, so that `..` cannot escape the prefix.
  const below = new URL(`http://path/${request.path.trim().replace(/^\//, "")}`);
  const url = new URL(route ? route.prefix + below.pathname + below.search : `${functionPath(fn.name)}/invoke`, root);
  const query = named(request.query).map((pair) => pair.map(encodeURIComponent).join("="));
  url.search = [url.search.slice(1), ...query].filter(Boolean).join("&");
  return url;
}

export function content(fn: FunctionDetail, request: TestRequest): { method: string; headers: Pair[]; body?: string } {
  const method = fn.url ? request.method : "POST";
  const headers = named(request.headers);
  const body = takesBody(method) && request.body ? request.body : undefined;
  if (body && !headers.some(([name]) => name.toLowerCase() === "content-type")) {
    headers.push(["Content-Type", isJson(body) ? "application/json" : "text/plain; charset=utf-8"]);
  }
  return { method, headers, body };
}
