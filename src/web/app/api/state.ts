// The key-value store.

import { json, send } from "./http";

export interface StateEntry {
  key: string;
  size: number;
  expires_at: string | null;
}

export interface StateValue {
  key: string;
  bytes: ArrayBuffer;
  etag: string;
  expiresAt: string | null;
}

export const STATE_PAGE = 50;

const path = (key: string): string => `v1/kv/${encodeURIComponent(key)}`;

export const stateApi = {
  list: (prefix: string, after: string) =>
    json<StateEntry[]>("GET", `v1/kv?${new URLSearchParams({ prefix, after, limit: `${STATE_PAGE}` })}`),
  async get(key: string): Promise<StateValue> {
    const answer = await send("GET", path(key));
    const [etag, expiresAt] = [answer.headers.get("ETag") ?? "", answer.headers.get("X-Console-Expires-At")];
    return { key, bytes: await answer.arrayBuffer(), etag, expiresAt };
  },
  /** `etag` is that of the value to replace, or `null` for a new key. */
  put: (key: string, value: string, ttl: string, etag: string | null) =>
    send("PUT", `${path(key)}?${new URLSearchParams({ ttl })}`, value, etag),
  delete: (key: string) => send("DELETE", path(key)),
};
