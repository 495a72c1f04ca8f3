// The request beside the editor.

import { useEffect, useRef, useState } from "preact/hooks";
import { api } from "../../api";
import { type Answer, asCurl, call, named, splitUrl, type Trial, takesBody } from "../../api/call";
import { type FunctionDetail, type Invocation, METHODS } from "../../api/types";
import { recall, remember } from "../../lib/browser";
import { t } from "../../text";
import { Button, Checkbox, CopyButton, Pairs, plainOptions, Segments, Select, VERBATIM } from "../../ui/controls";
import { Failure } from "../../ui/feedback";
import { ResponseView } from "./response";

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

export function RequestPanel({ fn, trial }: { fn: FunctionDetail; trial: TrialState }) {
  const { request, change } = trial;
  const [part, setPart] = useState<"body" | "query" | "headers">("body");
  const counted = (title: string, count: number): string => (count > 0 ? `${title} · ${count}` : title);
  function submit(event: Event): void {
    event.preventDefault();
    trial.send();
  }
  return (
    <div class="trial">
      <form class="card request" aria-label={t.request.title} onSubmit={submit}>
        <header>
          <Select
            aria-label={t.request.method}
            disabled={!fn.url}
            value={request.method}
            options={plainOptions(METHODS)}
            onValue={(method) => change({ method })}
          />
          <input
            {...VERBATIM}
            class="mono"
            aria-label={t.request.path}
            disabled={!fn.url}
            value={fn.url ? request.path : "invoke"}
            onInput={(event) => change({ path: event.currentTarget.value })}
          />
          <Button submits shortcut="↵" busy={trial.busy}>
            {t.request.send}
          </Button>
        </header>
        <div class="stack">
          <Segments
            label={t.request.title}
            value={part}
            options={[
              ["body", t.request.body],
              ["query", counted(t.request.query, named(request.query).length)],
              ["headers", counted(t.request.headers, named(request.headers).length)],
            ]}
            onValue={setPart}
          />
          {part === "body" && (
            <textarea
              {...VERBATIM}
              class="mono"
              rows={3}
              aria-label={t.request.body}
              disabled={!takesBody(request.method)}
              placeholder={takesBody(request.method) ? t.request.bodyHint : t.request.noBody(request.method)}
              value={takesBody(request.method) ? request.body : ""}
              onInput={(event) => change({ body: event.currentTarget.value })}
            />
          )}
          {part !== "body" && <Pairs key={part} pairs={request[part]} onValue={(pairs) => change({ [part]: pairs })} />}
        </div>
        <footer>
          <Checkbox label={t.request.afterDeploy} checked={trial.afterDeploy} onValue={trial.setAfterDeploy} />
          <CopyButton text={() => asCurl(fn, request)}>{t.request.curl}</CopyButton>
        </footer>
      </form>
      <section class="card response" aria-label={t.request.response} aria-busy={trial.busy}>
        <Failure error={trial.error} />
        {trial.answer ? (
          <ResponseView name={fn.name} answer={trial.answer} record={trial.record} />
        ) : (
          !trial.error && <p class="waiting muted">{t.request.notYet}</p>
        )}
      </section>
    </div>
  );
}
