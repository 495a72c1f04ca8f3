// The address after `#`, and the question that is asked before unsaved work is left behind.

import { useLayoutEffect } from "preact/hooks";
import { t } from "../text";
import { ask } from "../ui/dialog";
import { session } from "./session";
import { Store } from "./store";

/** Each piece of unsaved work, with the address under which it survives. */
const unsaved = new Set<{ within: string[] }>();

// Names have only these characters, so a link cannot steer a request to another path of the API.
const read = (): string[] => location.hash.split("/").filter((part) => /^[\w-][\w.-]*$/.test(part));

export const path = new Store(read());

export const href = (...parts: string[]): string => `#/${parts.join("/")}`;

/** Goes there without asking. */
export function go(...parts: string[]): void {
  history.pushState(null, "", href(...parts));
  path.set(parts);
}

export function useUnsavedWork(exists: boolean, ...within: string[]): void {
  useLayoutEffect(() => {
    const work = { within };
    if (exists) unsaved.add(work);
    return () => void unsaved.delete(work);
  }, [exists, ...within]);
}

const loses = (target: string[]): boolean =>
  [...unsaved].some(({ within }) => within.some((part, index) => target[index] !== part));

export async function mayLeave(): Promise<boolean> {
  return unsaved.size === 0 || ask(t.unsaved.title, t.unsaved.text, t.unsaved.leave);
}

addEventListener("hashchange", async () => {
  const target = read();
  if (!loses(target)) return path.set(target);
  history.pushState(null, "", href(...path.value));
  if (await mayLeave()) go(...target);
});

addEventListener("beforeunload", (event) => {
  // No tab can block a sign-out.
  if (unsaved.size > 0 && session.value) event.preventDefault();
});
