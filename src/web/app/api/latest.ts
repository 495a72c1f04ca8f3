// Changing a function without undoing what another tab or client did to it.

import { sleep } from "../lib/browser";
import { api } from ".";
import { hasCode } from "./http";
import type { FunctionDetail } from "./types";

const ATTEMPTS = 5;
const BUILD_POLL_MS = 500;

/** Runs `change` on the function as it is now, and again if the server says that another change came first. */
export async function onLatest<T>(name: string, change: (latest: FunctionDetail) => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await change(await api.function(name));
    } catch (error) {
      if (attempt === ATTEMPTS || !hasCode(error, "precondition_failed")) throw error;
    }
  }
}

/** The function, once no upload of it is building. */
export async function afterBuild(fn: FunctionDetail): Promise<FunctionDetail> {
  let latest = fn;
  while (latest.pending_version !== null) {
    await sleep(BUILD_POLL_MS);
    latest = await api.function(fn.name);
  }
  return latest;
}
