// A test request as a curl command.

import { ROOT, TOKEN_HEADER } from "./http";
import { content, splitUrl, type TestRequest, target } from "./request";
import type { FunctionDetail } from "./types";

export const needsToken = (fn: FunctionDetail): boolean => !(fn.public_route && fn.url);

/** For a POSIX shell. The token is left to `$CONSOLE_TOKEN`, so that the line is safe to share. */
export function asCurl(fn: FunctionDetail, request: TestRequest): string {
  const quoted = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;
  const { method, headers, body } = content(fn, request);
  const url = target(fn, request, splitUrl(fn.url)?.base ?? ROOT).href;
  const verb = { GET: "", HEAD: " --head" }[method] ?? ` -X ${method}`;
  return [
    `curl${verb}${/[[\]{}]/.test(url) ? " --globoff" : ""} ${quoted(url)}`,
    ...(needsToken(fn) ? [`-H "${TOKEN_HEADER}: $CONSOLE_TOKEN"`] : []),
    ...headers.map(([name, value]) => `-H ${quoted(value.trim() ? `${name}: ${value}` : `${name};`)}`),
    ...(body ? [`--data-raw ${quoted(body)}`] : []),
  ].join(" \\\n  ");
}
