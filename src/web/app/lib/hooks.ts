// Hooks for loading, actions, the clock and shortcuts.

import { type Inputs, useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { isDialogOpen } from "./browser";

export interface Load<T> {
  /** The latest answer. It stays while a later attempt fails. */
  data?: T;
  error?: unknown;
  reload: () => Promise<void>;
  /** Replaces the data with the known result of a change. */
  set: (data: T) => void;
}

export const POLL_MS = 10_000;
/** While a build or a job is under way. */
export const BUSY_POLL_MS = 1000;

/** The time until the next poll, so that it follows the first of these waits closely. */
export const pollWithin = (waits: number[]): number => Math.max(BUSY_POLL_MS, Math.min(POLL_MS, ...waits));

/** Loads when `inputs` change, and again after the milliseconds that `refresh` gives, while the tab is in view. */
export function useLoad<T>(load: () => Promise<T>, inputs: Inputs, refresh?: (data?: T) => number): Load<T> {
  const [state, setState] = useState<{ data?: T; error?: unknown }>({});
  const latest = useLatest(load);
  // A response is dropped if a later request has started.
  const latestRequest = useRef(0);

  async function reload(): Promise<void> {
    const thisRequest = ++latestRequest.current;
    const outcome = await latest.current().then(
      (data) => ({ data, error: undefined }),
      (error: unknown) => ({ error }),
    );
    if (thisRequest === latestRequest.current) setState((old) => ({ ...old, ...outcome }));
  }

  useLayoutEffect(() => void reload(), inputs);
  useEffect(() => {
    if (!refresh) return;
    const poll = (): void => void (document.hidden || reload());
    const timer = setTimeout(poll, refresh(state.data));
    document.addEventListener("visibilitychange", poll);
    return () => {
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", poll);
    };
  }, [state]);

  function set(data: T): void {
    latestRequest.current++;
    setState({ data });
  }
  return { ...state, reload, set };
}

interface Action {
  busy: boolean;
  error?: unknown;
  /** Does nothing while an earlier run goes on. */
  run: (work: () => Promise<unknown>) => Promise<void>;
  clear: () => void;
}

export function useAction(): Action {
  const [state, setState] = useState<{ busy: boolean; error?: unknown }>({ busy: false });
  const running = useRef(false);
  async function run(work: () => Promise<unknown>): Promise<void> {
    if (running.current) return;
    running.current = true;
    setState({ busy: true });
    const error = await work().then(
      () => undefined,
      (error: unknown) => error,
    );
    running.current = false;
    setState({ busy: false, error });
  }
  return { ...state, run, clear: () => setState({ busy: running.current }) };
}

export function useLatest<T>(value: T): { current: T } {
  const ref = useRef(value);
  ref.current = value;
  return ref;
}

/** `value`, once it has stayed the same for `ms`. */
export function useSettled<T>(value: T, ms: number): T {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), ms);
    return () => clearTimeout(timer);
  }, [value, ms]);
  return settled;
}

/** The time, updated each second. */
export function useNow(): number {
  const [, setTick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTick((tick) => tick + 1), 1000);
    return () => clearInterval(timer);
  }, []);
  return Date.now();
}

/** Ctrl or ⌘ with a key, while `enabled` and no dialog is open. */
export function useShortcut(key: "s" | "Enter", enabled: boolean, act: () => void): void {
  const latest = useLatest(act);
  useLayoutEffect(() => {
    if (!enabled) return;
    const listen = (event: KeyboardEvent): void => {
      // On a Russian layout the S key says "ы".
      const pressed = /^[ -~]+$/.test(event.key) ? event.key : event.code.replace("Key", "");
      if (!(event.ctrlKey || event.metaKey) || event.altKey || pressed.toLowerCase() !== key.toLowerCase()) return;
      event.preventDefault();
      event.stopPropagation();
      if (!event.repeat && !isDialogOpen()) latest.current();
    };
    addEventListener("keydown", listen, true);
    return () => removeEventListener("keydown", listen, true);
  }, [key, enabled]);
}
