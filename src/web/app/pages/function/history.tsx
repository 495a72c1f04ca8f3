// A function's recent calls: figures, charts and the list. Beside them, its workers' own output.

import { useState } from "preact/hooks";
import { api, LIST_LIMIT } from "../../api";
import type { Invocation } from "../../api/types";
import { dateTime, duration, number } from "../../lib/format";
import { useLoad } from "../../lib/hooks";
import { t } from "../../text";
import { Empty, Loaded } from "../../ui/feedback";
import { Checkbox, Segments } from "../../ui/fields";
import { Table } from "../../ui/table";
import { CallStatus, Nothing } from "../../ui/values";
import { CallDetails } from "../call-details";
import { Charts } from "./charts";
import { PERIODS, type Period, periodFor, slice } from "./statistics";
import { WorkerOutput } from "./worker-output";

const REFRESH_MS = 3000;

export function History({ name }: { name: string }) {
  const [part, setPart] = useState<"calls" | "output">("calls");
  return (
    <div class="stack">
      <Segments
        label={t.tabs.history}
        value={part}
        options={[
          ["calls", t.history.calls],
          ["output", t.history.output],
        ]}
        onValue={setPart}
      />
      {part === "calls" ? <LatestCalls name={name} /> : <WorkerOutput name={name} refreshMs={REFRESH_MS} />}
    </div>
  );
}

function LatestCalls({ name }: { name: string }) {
  const load = useLoad(
    () => api.invocations(name),
    [name],
    () => REFRESH_MS,
  );
  return (
    <Loaded load={load}>
      {(calls) =>
        calls.length === 0 ? (
          <Empty icon="chart" title={t.history.none} text={t.history.noneText} />
        ) : (
          <Calls name={name} all={calls} />
        )
      }
    </Loaded>
  );
}

function Calls({ name, all }: { name: string; all: Invocation[] }) {
  const [period, setPeriod] = useState(() => periodFor(all));
  const [errorsOnly, setErrorsOnly] = useState(false);
  const [open, setOpen] = useState<string>();
  // A running call is listed in every period, and is in no figure until it ends.
  const [running, ended] = [all.filter((call) => call.running), all.filter((call) => !call.running)];
  const slices = slice(ended, period);
  const calls = ended.filter((call) => Date.parse(call.started_at) >= (slices[0]?.start ?? 0));
  const rows = errorsOnly ? calls.filter((call) => call.failed) : [...running, ...calls];

  return (
    <div class="stack">
      <header class="toolbar">
        <Segments
          label={t.history.period}
          value={period}
          options={(Object.keys(PERIODS) as Period[]).map((each) => [each, t.periods[each]])}
          onValue={setPeriod}
        />
        <p class="muted">{ended.length >= LIST_LIMIT && t.history.latest(number(LIST_LIMIT))}</p>
        <Checkbox label={t.history.errorsOnly} checked={errorsOnly} onValue={setErrorsOnly} />
      </header>
      <Charts calls={calls} slices={slices} />
      {rows.length === 0 ? (
        <Empty icon="check" title={errorsOnly ? t.history.noErrors : t.history.quiet} text={t.history.tryLonger} />
      ) : (
        <Table
          rows={rows}
          id={({ id }) => id}
          columns={[
            {
              title: t.history.started,
              cell: (call) => (
                <button type="button" class="row-link" onClick={() => setOpen(call.id)}>
                  {dateTime(call.started_at)}
                </button>
              ),
            },
            { title: t.common.status, cell: (call) => <CallStatus call={call} /> },
            { title: t.history.duration, kind: "number", cell: (call) => duration(call.duration_ms) },
            { title: t.history.source, cell: (call) => t.sources[call.source] },
            { title: t.versions.version, cell: (call) => call.version ?? <Nothing /> },
            {
              title: t.history.note,
              kind: "long",
              cell: (call) =>
                call.error ? (
                  <span class="clipped problems">{call.error}</span>
                ) : (
                  call.cold_start && <span class="muted">{t.history.cold}</span>
                ),
            },
          ]}
        />
      )}
      {open && <CallDetails name={name} id={open} onClose={() => setOpen(undefined)} />}
    </div>
  );
}
