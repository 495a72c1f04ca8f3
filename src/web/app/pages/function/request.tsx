// The request beside the editor.

import { useState } from "preact/hooks";
import { asCurl, needsToken } from "../../api/curl";
import { takesBody } from "../../api/request";
import { type FunctionDetail, METHODS } from "../../api/types";
import { useSettled } from "../../lib/hooks";
import { named } from "../../lib/pairs";
import { t } from "../../text";
import { Button, CopyButton } from "../../ui/button";
import { Failure } from "../../ui/feedback";
import { Checkbox, plainOptions, Segments, Select, VERBATIM } from "../../ui/fields";
import { Pairs } from "../../ui/pairs";
import { ResponseView } from "./response";
import type { TestCall } from "./test-call";

/** So that the button does not flash with each quick call. */
const STOP_AFTER_MS = 300;

export function RequestPanel({ fn, testCall, edited }: { fn: FunctionDetail; testCall: TestCall; edited: boolean }) {
  const { request, change } = testCall;
  const [part, setPart] = useState<"body" | "query" | "headers">("body");
  const [copied, setCopied] = useState(false);
  const stoppable = useSettled(testCall.open, STOP_AFTER_MS) && testCall.open;
  const counted = (title: string, count: number): string => (count > 0 ? `${title} · ${count}` : title);
  function curl(): string {
    setCopied(true);
    return asCurl(fn, request);
  }
  function submit(event: Event): void {
    event.preventDefault();
    testCall.send();
  }
  return (
    <div class="test-call">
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
          {stoppable && (
            <Button icon="stop" onClick={testCall.stop}>
              {t.request.stop}
            </Button>
          )}
          <Button submits shortcut="↵" busy={testCall.busy}>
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
          <Checkbox label={t.request.afterDeploy} checked={testCall.afterDeploy} onValue={testCall.setAfterDeploy} />
          <CopyButton text={curl}>{t.request.curl}</CopyButton>
          {copied && needsToken(fn) && <p role="status">{t.request.setToken}</p>}
          {edited && <p class="edited">{t.request.runsDeployed}</p>}
        </footer>
      </form>
      <section class="card response" aria-label={t.request.response} aria-busy={testCall.busy}>
        <Failure error={testCall.error} />
        {testCall.answer ? (
          <ResponseView name={fn.name} answer={testCall.answer} record={testCall.record} />
        ) : (
          !testCall.error && <p class="waiting muted">{testCall.stopped ? t.request.stoppedEarly : t.request.notYet}</p>
        )}
      </section>
    </div>
  );
}
