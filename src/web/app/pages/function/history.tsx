// A function's recent calls: figures, charts and the list. Beside them, its workers' own output.

import { useState } from "preact/hooks";
import { api, LIST_LIMIT } from "../../api";
import { explainCall } from "../../api/refusals";
import { type FunctionDetail, type Invocation, SOURCES } from "../../api/types";
import { dateTime, duration, number } from "../../lib/format";
import { useLoad } from "../../lib/hooks";
import { t } from "../../text";
import { Empty, Loaded } from "../../ui/feedback";
import { Checkbox, Segments, Select } from "../../ui/fields";
import { Table } from "../../ui/table";
import { CallStatus, Nothing } from "../../ui/values";
import { CallDetails } from "../call-details";
import { Charts } from "./charts";
import { PERIODS, type Period, periodFor, slice } from "./statistics";
import { WorkerOutput } from "./worker-output";

const REFRESH_MS = 3000;

export function History({ fn }: { fn: FunctionDetail }) {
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
      {part === "calls" ? <LatestCalls fn={fn} /> : <WorkerOutput name={fn.name} refreshMs={REFRESH_MS} />}
    </div>
  );
}

function LatestCalls({ fn }: { fn: FunctionDetail }) {
  const { name } = fn;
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
          <Calls fn={fn} latest={calls} />
        )
      }
    </Loaded>
  );
}

function Calls({ fn, latest }: { fn: FunctionDetail; latest: Invocation[] }) {
  const { name, candidate } = fn;
  const [chosenPeriod, setPeriod] = useState<Period>();
  const [errorsOnly, setErrorsOnly] = useState(false);
  const [source, setSource] = useState("");
  const [version, setVersion] = useState("");
  const [open, setOpen] = useState<string>();
  // The server filters, since it keeps failures that are older than the latest calls.
  const isFiltered = errorsOnly || source !== "" || version !== "";
  const found = useLoad(
    async () =>
      isFiltered ? api.invocations(name, { status: errorsOnly ? "failed" : "", source, version }) : undefined,
    [errorsOnly, source, version],
    () => REFRESH_MS,
  );
  const period = chosenPeriod ?? periodFor([...latest, ...(found.data ?? [])]);
  // A running call is listed in every period, and is in no figure until it ends.
  const ended = latest.filter((call) => !call.running);
  const slices = slice(ended, period);
  const since = period === "all" ? 0 : (slices[0]?.start ?? 0);
  const inPeriod = (call: Invocation): boolean => call.running || Date.parse(call.started_at) >= since;
  const versions = [...new Set([version, candidate?.version, ...latest.map((call) => call.version)])]
    .flatMap((each) => each || [])
    .sort((a, b) => Number(b) - Number(a));
  const charts = (only: string) => {
    const calls = ended.filter((call) => !only || call.version === only);
    return <Charts calls={calls.filter(inPeriod)} slices={slice(calls, period)} />;
  };
  const list = (calls: Invocation[]) =>
    calls.some(inPeriod) ? (
      <List calls={calls.filter(inPeriod)} onOpen={setOpen} />
    ) : (
      <Empty icon="check" title={errorsOnly ? t.history.noErrors : t.history.quiet} text={t.history.tryLonger} />
    );

  return (
    <div class="stack">
      <header class="toolbar">
        <Segments
          label={t.history.period}
          value={period}
          options={(Object.keys(PERIODS) as Period[]).map((each) => [each, t.periods[each]])}
          onValue={setPeriod}
        />
        <p class="muted">{latest.length >= LIST_LIMIT && t.history.latest(number(LIST_LIMIT))}</p>
        <div class="filters">
          <Select
            aria-label={t.history.source}
            value={source}
            options={[["", t.history.anySource], ...SOURCES.map((each) => [each, t.sources[each]] as const)]}
            onValue={setSource}
          />
          {(versions.length > 1 || version) && (
            <Select
              aria-label={t.versions.version}
              value={version}
              options={[
                ["", t.history.anyVersion],
                ...versions.map((each) => [each, t.versions.numbered(each)] as const),
              ]}
              onValue={setVersion}
            />
          )}
          <Checkbox label={t.history.errorsOnly} checked={errorsOnly} onValue={setErrorsOnly} />
        </div>
      </header>
      {candidate && fn.version && !version ? (
        <>
          <h3>{t.candidate.active(fn.version)}</h3>
          {charts(fn.version)}
          <h3>{t.candidate.title(candidate.version)}</h3>
          {charts(candidate.version)}
        </>
      ) : (
        charts(version)
      )}
      {isFiltered ? <Loaded load={found}>{(calls = []) => list(calls)}</Loaded> : list(latest)}
      {open && <CallDetails name={name} id={open} onClose={() => setOpen(undefined)} />}
    </div>
  );
}

function List({ calls, onOpen }: { calls: Invocation[]; onOpen: (id: string) => void }) {
  return (
    <Table
      rows={calls}
      id={({ id }) => id}
      columns={[
        {
          title: t.history.started,
          cell: (call) => (
            <button type="button" class="row-link" onClick={() => onOpen(call.id)}>
              {dateTime(call.started_at)}
            </button>
          ),
        },
        { title: t.common.status, cell: (call) => <CallStatus call={call} /> },
        { title: t.history.duration, kind: "number", cell: (call) => duration(call.duration_ms) },
        {
          title: t.history.source,
          cell: (call) => (call.caller ? t.history.from(call.caller.function) : t.sources[call.source]),
        },
        { title: t.versions.version, cell: (call) => call.version ?? <Nothing /> },
        {
          title: t.history.note,
          kind: "long",
          cell: (call) =>
            call.error ? (
              <span class="clipped problems">{explainCall(call).sentence}</span>
            ) : (
              call.cold_start && <span class="muted">{t.history.cold}</span>
            ),
        },
      ]}
    />
  );
}
