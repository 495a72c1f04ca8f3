// The test request's state: what is typed, and what came back.

import { useEffect, useRef, useState } from "preact/hooks";
import { api } from "../../api";
import { type Answer, call } from "../../api/call";
import { splitUrl, type TestRequest } from "../../api/request";
import type { FunctionDetail, Invocation } from "../../api/types";
import { readStorage, writeStorage } from "../../lib/browser";

/** By function id. Only in memory, since a header may hold a secret. */
const savedRequests = new Map<string, Partial<TestRequest>>();

let justCreated: string | undefined;

/** A function just made from a template is called as its page opens, so that the first thing seen is its answer. */
export function callOnOpen(name: string): void {
  justCreated = name;
}

interface Outcome {
  busy?: boolean;
  error?: unknown;
  answer?: Answer;
  /** The call's entry in history, which comes after the answer; `null` if there is none to be had. */
  record?: Invocation | null;
}

export interface TestCall extends Outcome {
  request: TestRequest;
  change: (fields: Partial<TestRequest>) => void;
  send: () => Promise<void>;
  afterDeploy: boolean;
  setAfterDeploy: (on: boolean) => void;
}

export function useTestCall(fn: FunctionDetail): TestCall {
  const callsOnOpen = justCreated === fn.name;
  const [typed, setTyped] = useState<Partial<TestRequest>>(
    savedRequests.get(fn.id) ?? (callsOnOpen ? { body: '{"name": "Ada"}' } : {}),
  );
  const [outcome, setOutcome] = useState<Outcome>({});
  const [afterDeploy, setAfterDeploy] = useState(readStorage<boolean>("localStorage", "send-after-deploy") ?? true);
  const latestRequest = useRef(0);
  savedRequests.set(fn.id, typed);

  const method = fn.methods.includes("POST") ? "POST" : (fn.methods[0] ?? "POST");
  const path = splitUrl(fn.url)?.path.replace(/\*$/, "") ?? "";
  const request = { method, path, query: [], headers: [], body: "", ...typed };

  async function send(): Promise<void> {
    const thisRequest = ++latestRequest.current;
    const show = (next: Outcome): void => void (thisRequest === latestRequest.current && setOutcome(next));
    setOutcome((old) => ({ ...old, busy: true }));
    try {
      const answer = await call(fn, request);
      show({ answer });
      show({ answer, record: answer.id ? await api.invocation(fn.name, answer.id).catch(() => null) : null });
    } catch (error) {
      show({ error });
    }
  }

  useEffect(() => {
    justCreated = undefined;
    if (callsOnOpen) send();
  }, []);
  useEffect(() => writeStorage("localStorage", "send-after-deploy", afterDeploy), [afterDeploy]);

  const change = (fields: Partial<TestRequest>): void => setTyped((old) => ({ ...old, ...fields }));
  return { ...outcome, request, change, send, afterDeploy, setAfterDeploy };
}
