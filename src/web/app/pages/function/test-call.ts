// The test request's state: what is typed, and what came back.

import { useEffect, useRef, useState } from "preact/hooks";
import { api } from "../../api";
import { type Answer, call } from "../../api/call";
import { splitUrl, type TestRequest } from "../../api/request";
import type { FunctionDetail, Invocation } from "../../api/types";
import { readStorage, sleep, writeStorage } from "../../lib/browser";
import { BUSY_POLL_MS } from "../../lib/hooks";

/** By function id. Only in memory, since a header may hold a secret. */
const savedRequests = new Map<string, Partial<TestRequest>>();

let justCreated: { name: string; request: Partial<TestRequest> } | undefined;

/** A function just made from a template is called as its page opens, so that the first thing seen is its answer. */
export function callOnOpen(name: string, request: Partial<TestRequest>): void {
  justCreated = { name, request };
}

interface Outcome {
  /** Nothing of the new answer is shown yet. */
  busy?: boolean;
  /** The request can still be stopped. */
  open?: boolean;
  /** It was stopped before any answer. */
  stopped?: boolean;
  error?: unknown;
  answer?: Answer;
  /** The call's entry in history, which comes after the answer begins; `null` if there is none to be had. */
  record?: Invocation | null;
}

export interface TestCall extends Outcome {
  request: TestRequest;
  change: (fields: Partial<TestRequest>) => void;
  send: () => Promise<void>;
  stop: () => void;
  afterDeploy: boolean;
  setAfterDeploy: (on: boolean) => void;
}

export function useTestCall(fn: FunctionDetail): TestCall {
  const firstRequest = justCreated?.name === fn.name ? justCreated.request : undefined;
  const [typed, setTyped] = useState<Partial<TestRequest>>(savedRequests.get(fn.id) ?? firstRequest ?? {});
  const [outcome, setOutcome] = useState<Outcome>({});
  const [afterDeploy, setAfterDeploy] = useState(readStorage<boolean>("localStorage", "send-after-deploy") ?? true);
  const latest = useRef<AbortController | null>(null);
  savedRequests.set(fn.id, typed);

  const usual = fn.handler_style === "app" ? "GET" : "POST";
  const method = fn.methods.includes(usual) ? usual : (fn.methods[0] ?? "POST");
  const path = splitUrl(fn.url)?.path.replace(/\*$/, "") ?? "";
  const request = { method, path, query: [], headers: [], body: "", ...typed };

  async function send(): Promise<void> {
    latest.current?.abort();
    const sending = new AbortController();
    latest.current = sending;
    const isLatest = (): boolean => latest.current === sending;
    const show = (next: Outcome): void => void (isLatest() && setOutcome(next));
    setOutcome((old) => ({ ...old, busy: true, open: true }));

    let now: Outcome = {};
    const update = (fields: Outcome): void => {
      now = { ...now, ...fields };
      show(now);
    };
    const lookUp = async (id: string | null): Promise<void> =>
      update({ record: id ? await api.invocation(fn.name, id).catch(() => null) : null });
    /** Work may outlive the answer, so the call is watched until it ends too. */
    async function watch(id: string | null): Promise<void> {
      await lookUp(id);
      while (id && isLatest() && (now.open || now.record?.running)) {
        await sleep(BUSY_POLL_MS);
        await lookUp(id);
      }
    }
    function arrived(answer: Answer): void {
      const isFirst = !now.answer;
      update({ answer, open: answer.body.state === "arriving" });
      if (isFirst) watch(answer.id);
    }

    try {
      arrived(await call(fn, request, sending.signal, arrived));
    } catch (error) {
      show(sending.signal.aborted ? { stopped: true } : { error });
    }
  }

  useEffect(() => {
    justCreated = undefined;
    if (firstRequest) send();
    return () => {
      latest.current?.abort();
      latest.current = null;
    };
  }, []);
  useEffect(() => writeStorage("localStorage", "send-after-deploy", afterDeploy), [afterDeploy]);

  const change = (fields: Partial<TestRequest>): void => setTyped((old) => ({ ...old, ...fields }));
  return { ...outcome, request, change, send, stop: () => latest.current?.abort(), afterDeploy, setAfterDeploy };
}
