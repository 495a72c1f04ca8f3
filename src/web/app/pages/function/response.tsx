// What a test request got back, and what that call printed.

import { useEffect, useMemo, useState } from "preact/hooks";
import { MAX_BODY_BYTES } from "../../api/body";
import type { Answer } from "../../api/call";
import type { Invocation } from "../../api/types";
import { download } from "../../lib/browser";
import { duration, size } from "../../lib/format";
import { indented } from "../../lib/json";
import { t } from "../../text";
import { Button } from "../../ui/button";
import { CallFailure, Notice } from "../../ui/feedback";
import { Segments } from "../../ui/fields";
import { Badge, HttpStatus, Output } from "../../ui/values";
import { noLogs } from "../call-details";

/** Not SVG, which can hold a script and is shown as text. */
const RASTER_IMAGE = /^image\/(png|jpeg|gif|webp|avif)$/;

export function ResponseView({ name, answer, record }: { name: string; answer: Answer; record?: Invocation | null }) {
  const [part, setPart] = useState<"body" | "headers">("body");
  const { state, bytes } = answer.body;
  // The body is then the server's own report of that error.
  const onlyError = record?.error && state === "whole" && (answer.status ?? 0) >= 500;
  return (
    <>
      <header>
        <span class="inline" role="status" aria-busy={state === "arriving"}>
          {answer.status ? <HttpStatus status={answer.status} /> : <Badge tone="plain">3xx</Badge>}
          <span title={record ? t.request.inFunction(duration(record.duration_ms)) : undefined}>
            {duration(answer.ms)}
          </span>
          <span class="muted">{size(bytes.size)}</span>
          {state === "arriving" && <Badge tone="warn">{t.request.arriving}</Badge>}
          {state === "stopped" && <Badge tone="plain">{t.request.stopped}</Badge>}
          {record?.cold_start && <span class="muted">{t.history.cold}</span>}
        </span>
        <Segments
          label={t.request.response}
          value={part}
          options={[
            ["body", t.request.body],
            ["headers", t.request.headers],
          ]}
          onValue={setPart}
        />
      </header>
      <div class="stack">
        {answer.unsent.length > 0 && <Notice tone="warn">{t.request.unsent(answer.unsent.join(", "))}</Notice>}
        {state === "cut" && <Notice tone="bad">{t.request.cut}</Notice>}
        {state === "tooLong" && <Notice tone="warn">{t.request.tooLong(size(MAX_BODY_BYTES))}</Notice>}
        {record && <CallFailure call={record} />}
        {!answer.status ? (
          <p class="muted">{t.request.redirect}</p>
        ) : part === "headers" ? (
          <Output text={answer.headers.map((pair) => pair.join(": ")).join("\n")} />
        ) : (
          !onlyError && <BodyView name={name} answer={answer} />
        )}
        {answer.id && (
          <section class="stack logs" aria-label={t.request.logs}>
            <h3>{t.request.logs}</h3>
            <Output
              text={record?.logs ?? ""}
              empty={record ? noLogs(record) : record === null ? t.request.lostLogs : t.common.loading}
            />
          </section>
        )}
      </div>
    </>
  );
}

function BodyView({ name, answer: { body, streamed } }: { name: string; answer: Answer }) {
  const { state, bytes } = body;
  const text = useMemo(() => (body.text && state === "whole" ? indented(body.text) : body.text), [body]);
  if (text === null) {
    return state === "arriving" ? <p class="muted">{t.request.binary}</p> : <Binary name={name} body={bytes} />;
  }
  return <Output text={text} growing={streamed} empty={state === "whole" ? t.request.emptyBody : undefined} />;
}

function Binary({ name, body }: { name: string; body: Blob }) {
  const picture = useMemo(() => (RASTER_IMAGE.test(body.type) ? URL.createObjectURL(body) : undefined), [body]);
  useEffect(() => () => void (picture && URL.revokeObjectURL(picture)), [picture]);
  return (
    <div class="binary">
      {picture ? <img src={picture} alt={t.request.response} /> : <span class="muted">{t.request.binary}</span>}
      <Button
        icon="download"
        onClick={() => download(`${name}.${picture ? body.type.replace("image/", "") : "bin"}`, body)}
      >
        {t.common.download}
      </Button>
    </div>
  );
}
