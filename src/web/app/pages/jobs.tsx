// Background runs: all of them, or one function's.

import { useState } from "preact/hooks";
import { api } from "../api";
import { isJson } from "../api/call";
import type { Job } from "../api/types";
import { dateTime, duration } from "../lib/format";
import { POLL_MS, useAction, useLoad } from "../lib/hooks";
import { href } from "../lib/router";
import { t } from "../text";
import { Button, Field, plainOptions, SelectField, TextField, VERBATIM } from "../ui/controls";
import { ask, Dialog, FormDialog } from "../ui/dialog";
import { Empty, Failure, Loaded, Notice } from "../ui/feedback";
import { Table } from "../ui/table";
import { Badge, Facts, Nothing, Output, Relative } from "../ui/values";

const isUnfinished = (job: Job): boolean => job.phase === "Pending" || job.phase === "Running";

const attempts = (job: Job): string => t.common.partOf(`${job.attempts}`, `${Math.max(job.attempts, job.retries + 1)}`);

const took = ({ started_at, finished_at }: Job): string | null =>
  started_at && finished_at && duration(Date.parse(finished_at) - Date.parse(started_at));

/** `only` is a function's name. */
export function Jobs({ only }: { only?: string }) {
  const load = useLoad(
    async () => (await api.jobs()).filter((job) => !only || job.function === only),
    [only],
    (jobs) => (jobs?.some(isUnfinished) ? 1000 : POLL_MS),
  );
  const functions = useLoad(async () => (only ? [only] : (await api.functions()).map(({ name }) => name)), [only]).data;
  const [creating, setCreating] = useState(false);
  const [openName, setOpenName] = useState<string>();
  const open = load.data?.find((job) => job.name === openName);
  const removal = useAction();

  async function remove(job: Job): Promise<void> {
    const text = isUnfinished(job) ? t.jobs.cancelText : t.jobs.deleteText;
    if (await ask(t.common.deleteQuestion(job.name), text, t.common.delete))
      await removal.run(() => api.deleteJob(job.name).then(load.reload));
  }
  return (
    <div class={only ? "stack" : "page"}>
      <header class="toolbar">
        {!only && <h1>{t.sections.jobs}</h1>}
        <p class="muted">{t.jobs.lead}</p>
        <Button kind="primary" icon="plus" disabled={!functions?.length} onClick={() => setCreating(true)}>
          {t.jobs.create}
        </Button>
      </header>
      <Failure error={removal.error} />
      <Loaded load={load}>
        {(jobs) =>
          jobs.length === 0 ? (
            <Empty
              icon="layers"
              title={t.jobs.none}
              text={functions?.length === 0 ? t.common.functionFirst : t.jobs.noneText}
            />
          ) : (
            <Table
              rows={jobs}
              id={({ name }) => name}
              columns={[
                {
                  title: t.common.name,
                  cell: ({ name }) => (
                    <button type="button" class="row-link" onClick={() => setOpenName(name)}>
                      {name}
                    </button>
                  ),
                },
                !only && {
                  title: t.common.function,
                  cell: (job) => <a href={href("functions", job.function)}>{job.function}</a>,
                },
                { title: t.common.status, cell: (job) => <Phase job={job} /> },
                { title: t.jobs.attempts, cell: attempts },
                { title: t.common.created, cell: (job) => <Relative time={job.created_at} /> },
                { title: t.history.duration, kind: "number", cell: (job) => took(job) ?? <Nothing /> },
                {
                  title: t.common.actions,
                  kind: "actions",
                  cell: (job) => (
                    <Button kind="quiet" icon="trash" label={t.common.delete} onClick={() => remove(job)} />
                  ),
                },
              ]}
            />
          )
        }
      </Loaded>
      {creating && functions && (
        <NewJob functions={functions} onCreated={load.reload} onClose={() => setCreating(false)} />
      )}
      {open && <JobDetails job={open} onClose={() => setOpenName(undefined)} />}
    </div>
  );
}

function Phase({ job: { phase } }: { job: Job }) {
  const tones = { Pending: "plain", Running: "warn", Succeeded: "good", Failed: "bad" } as const;
  return <Badge tone={tones[phase]}>{t.phases[phase]}</Badge>;
}

function NewJob({
  functions,
  onCreated,
  onClose,
}: {
  functions: string[];
  onCreated: () => Promise<void>;
  onClose: () => void;
}) {
  const [target, setTarget] = useState(functions[0] ?? "");
  const [event, setEvent] = useState("");
  const [retries, setRetries] = useState("0");
  async function start(): Promise<void> {
    const text = event.trim() || "{}";
    if (!isJson(text)) throw new Error(t.jobs.notJson);
    await api.createJob(target, text, Number(retries));
    await onCreated();
  }
  return (
    <FormDialog title={t.jobs.create} verb={t.jobs.start} onSubmit={start} onClose={onClose}>
      <div class="columns">
        <SelectField label={t.common.function} value={target} options={plainOptions(functions)} onValue={setTarget} />
        <TextField label={t.jobs.retries} numeric min={0} max={10} value={retries} onValue={setRetries} />
      </div>
      <Field label={t.jobs.event} hint={t.jobs.eventHint}>
        {(control) => (
          <textarea
            {...VERBATIM}
            {...control}
            class="mono"
            rows={6}
            placeholder="{}"
            value={event}
            onInput={({ currentTarget }) => setEvent(currentTarget.value)}
          />
        )}
      </Field>
    </FormDialog>
  );
}

function JobDetails({ job, onClose }: { job: Job; onClose: () => void }) {
  const id = job.invocation_id;
  const call = useLoad(async () => (id ? api.invocation(job.function, id) : undefined), [id]);
  const result =
    typeof job.result === "string" ? job.result : job.result === null ? "" : JSON.stringify(job.result, null, 2);
  return (
    <Dialog wide title={job.name} onClose={onClose}>
      <Facts
        facts={{
          [t.common.status]: <Phase job={job} />,
          [t.jobs.attempts]: attempts(job),
          [t.history.started]: job.started_at && dateTime(job.started_at),
          [t.history.duration]: took(job),
        }}
      />
      {job.error && <Notice tone={isUnfinished(job) ? "warn" : "bad"}>{job.error}</Notice>}
      <h3>{t.jobs.result}</h3>
      <Output text={result} empty={t.jobs.noResult} />
      {job.result_truncated && <p class="muted">{t.common.cut}</p>}
      {id && (
        <>
          <h3>{t.request.logs}</h3>
          <Loaded load={call}>{(call) => <Output text={call?.logs ?? ""} empty={t.request.noLogs} />}</Loaded>
        </>
      )}
    </Dialog>
  );
}
