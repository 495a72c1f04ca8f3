// The trial request's state: what is typed, and what came back.

import { useEffect, useRef, useState } from "preact/hooks";
import { api } from "../../api";
import { type Answer, call } from "../../api/call";
import { splitUrl, type Trial } from "../../api/request";
import type { FunctionDetail, Invocation } from "../../api/types";
import { recall, remember } from "../../lib/browser";

/** By function id. Only in memory, since a header may hold a secret. */
const kept = new Map<string, Partial<Trial>>();

let newcomer: string | undefined;

/** A function just made from a template is called as its page opens, so that the first thing seen is its answer. */
export function greetOnArrival(name: string): void {
  newcomer = name;
}

interface Outcome {
  busy?: boolean;
  error?: unknown;
  answer?: Answer;
  /** The call's entry in history, which comes after the answer; `null` if there is none to be had. */
  record?: Invocation | null;
}

export interface TrialState extends Outcome {
  request: Trial;
  change: (fields: Partial<Trial>) => void;
  send: () => Promise<void>;
  afterDeploy: boolean;
  setAfterDeploy: (on: boolean) => void;
}

export function useTrial(fn: FunctionDetail): TrialState {
  const greets = newcomer === fn.name;
  const [typed, setTyped] = useState<Partial<Trial>>(kept.get(fn.id) ?? (greets ? { body: '{"name": "Ada"}' } : {}));
  const [outcome, setOutcome] = useState<Outcome>({});
  const [afterDeploy, setAfterDeploy] = useState(recall<boolean>("localStorage", "send-after-deploy") ?? true);
  const turn = useRef(0);
  kept.set(fn.id, typed);

  const method = fn.methods.includes("POST") ? "POST" : (fn.methods[0] ?? "POST");
  const path = splitUrl(fn.url)?.path.replace(/\*$/, "") ?? "";
  const request = { method, path, query: [], headers: [], body: "", ...typed };

  async function send(): Promise<void> {
    const mine = ++turn.current;
    const show = (next: Outcome): void => void (mine === turn.current && setOutcome(next));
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
    newcomer = undefined;
    if (greets) send();
  }, []);
  useEffect(() => remember("localStorage", "send-after-deploy", afterDeploy), [afterDeploy]);

  const change = (fields: Partial<Trial>): void => setTyped((old) => ({ ...old, ...fields }));
  return { ...outcome, request, change, send, afterDeploy, setAfterDeploy };
}
