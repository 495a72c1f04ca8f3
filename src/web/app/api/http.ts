// Requests to the server that served this page: the token goes in a header, and a refusal becomes an ApiError.

import { expired, session } from "../lib/session";
import type { ErrorDetails } from "./types";

/** The console is at `console/` below it, also behind a proxy that adds a path. */
export const ROOT = new URL("..", location.href);

export class ApiError extends Error {
  /** `code` is the API's, or `network` when no answer came. `log` is a build's output or a stack trace. */
  constructor(
    message: string,
    readonly code: string,
    readonly log?: string,
    readonly details: ErrorDetails = {},
  ) {
    super(message);
  }
}

export const hasCode = (error: unknown, code: string): boolean => error instanceof ApiError && error.code === code;

/** A header is bytes, and browsers take them one to a character. */
export const headerValue = (text: string): string =>
  Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join("");

export const TOKEN_HEADER = "X-Auth-Token";

export const token = (): string => headerValue(session.value?.token ?? "");

export function refusal(status: number, text: string): ApiError {
  try {
    const { error, code, log, ...details } = JSON.parse(text);
    if (typeof error === "string" && typeof code === "string") return new ApiError(error, code, log, details);
  } catch {
    // A proxy in front of the server answers in its own way.
  }
  return new ApiError(`HTTP ${status}`, status === 413 ? "too_large" : "upstream_unavailable");
}

function refused(status: number, text: string, sentToken: string): ApiError {
  // An answer to the old token may come after a new sign-in.
  if (status === 401 && session.value && sentToken === token()) expired.set(true);
  return refusal(status, text);
}

export function exchange(request: Request): Promise<Response> {
  return fetch(request, { cache: "no-store" }).catch(() => Promise.reject(new ApiError("", "network")));
}

/** An `etag` of `null` asks that nothing is there yet. */
const headersFor = (etag?: string | null): Record<string, string> => ({
  [TOKEN_HEADER]: token(),
  ...(etag && { "If-Match": etag }),
  ...(etag === null && { "If-None-Match": "*" }),
});

/** `body` is JSON text, or a value of state. */
export async function send(method: string, path: string, body?: string, etag?: string | null): Promise<Response> {
  const sentToken = token();
  const headers = { ...headersFor(etag), "Content-Type": "application/json" };
  const response = await exchange(new Request(new URL(path, ROOT), { method, headers, body }));
  if (!response.ok) throw refused(response.status, await response.text(), sentToken);
  return response;
}

export async function json<T>(method: string, path: string, body?: object, etag?: string): Promise<T> {
  return (await send(method, path, body && JSON.stringify(body), etag)).json();
}

/** For a page that is closing, and so hears no answer. */
export const sendOnLeaving = (method: string, path: string): void =>
  void fetch(new URL(path, ROOT), { method, headers: headersFor(), keepalive: true });

/** Sends a form, telling `onProgress` the part that has gone, which fetch cannot. */
export function upload<T>(
  method: string,
  path: string,
  fields: Record<string, string | File>,
  { etag, onProgress }: { etag?: string; onProgress?: (part: number) => void } = {},
): Promise<T> {
  const sentToken = token();
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) form.append(name, value);
  return new Promise<string>((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, new URL(path, ROOT));
    for (const [name, value] of Object.entries(headersFor(etag))) request.setRequestHeader(name, value);
    request.upload.onprogress = ({ loaded, total }) => onProgress?.(loaded / total);
    request.onerror = () => reject(new ApiError("", "network"));
    request.onload = () =>
      request.status < 300
        ? resolve(request.responseText)
        : reject(refused(request.status, request.responseText, sentToken));
    request.send(form);
  }).then(JSON.parse);
}
