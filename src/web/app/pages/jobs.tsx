// Background runs: all of them, or one function's.

import { useState } from "preact/hooks";
import { api, LIST_LIMIT } from "../api";
import { type Job, PHASES } from "../api/types";
import { number } from "../lib/format";
import { useAction, useLoad } from "../lib/hooks";
import { href } from "../lib/router";
import { t } from "../text";
import { Button } from "../ui/button";
import { ask } from "../ui/dialog";
import { Empty, Failure, Loaded } from "../ui/feedback";
import { plainOptions, Select } from "../ui/fields";
import { Table } from "../ui/table";
import { Nothing, Relative } from "../ui/values";
import { attempts, isUnfinished, JobDetails, Phase, refreshMs, took } from "./job-details";
import { JobForm } from "./job-form";

/** `only` is a function's name. */
export function Jobs({ only }: { only?: string }) {
  const [phase, setPhase] = useState("");
  const [target, setTarget] = useState("");
  const load = useLoad(
    () => api.jobs({ phase, function: only ?? target }),
    [phase, only, target],
    (jobs = []) => refreshMs(jobs),
  );
  const functions = useLoad(async () => (only ? [only] : api.functionNames()), [only]).data;
  const [creating, setCreating] = useState(false);
  const [open, setOpen] = useState<string>();
  const action = useAction();
  const isFiltered = Boolean(phase || target);

  async function remove(job: Job): Promise<void> {
    const text = isUnfinished(job) ? t.jobs.cancelText : t.jobs.deleteText;
    if (await ask(t.common.deleteQuestion(job.name), text, t.common.delete))
      await action.run(() => api.deleteJob(job.name).then(load.reload));
  }
  const retry = (job: Job): Promise<void> => action.run(() => api.retryJob(job.name).then(load.reload));
  return (
    <div class={only ? "stack" : "page"}>
      <header class="toolbar">
        {!only && <h1>{t.sections.jobs}</h1>}
        <p class="muted">{t.jobs.lead}</p>
        <div class="filters">
          <Select
            aria-label={t.common.status}
            value={phase}
            options={[["", t.jobs.anyPhase], ...PHASES.map((each) => [each, t.phases[each]] as const)]}
            onValue={setPhase}
          />
          {!only && (
            <Select
              aria-label={t.common.function}
              value={target}
              options={[["", t.functions.all], ...plainOptions(functions ?? [])]}
              onValue={setTarget}
            />
          )}
        </div>
        <Button kind="primary" icon="plus" disabled={!functions?.length} onClick={() => setCreating(true)}>
          {t.jobs.create}
        </Button>
      </header>
      <Failure error={action.error} />
      <Loaded load={load}>
        {(jobs) =>
          jobs.length > 0 ? (
            <List jobs={jobs} withFunction={!only} onOpen={setOpen} onRetry={retry} onRemove={remove} />
          ) : isFiltered ? (
            <Empty icon="search" title={t.jobs.noMatch} text={t.jobs.noMatchText} />
          ) : (
            <Empty
              icon="layers"
              title={t.jobs.none}
              text={functions?.length === 0 ? t.common.functionFirst : t.jobs.noneText}
            />
          )
        }
      </Loaded>
      {load.data?.length === LIST_LIMIT && <p class="muted">{t.common.latest(number(LIST_LIMIT))}</p>}
      {creating && functions && (
        <JobForm functions={functions} onCreated={load.reload} onClose={() => setCreating(false)} />
      )}
      {open && <JobDetails name={open} onChanged={load.reload} onClose={() => setOpen(undefined)} />}
    </div>
  );
}

interface ListProps {
  jobs: Job[];
  withFunction: boolean;
  onOpen: (name: string) => void;
  onRetry: (job: Job) => void;
  onRemove: (job: Job) => void;
}

function List({ jobs, withFunction, onOpen, onRetry, onRemove }: ListProps) {
  return (
    <Table
      rows={jobs}
      id={({ name }) => name}
      columns={[
        {
          title: t.common.name,
          kind: "name",
          cell: ({ name }) => (
            <button type="button" class="row-link" onClick={() => onOpen(name)}>
              {name}
            </button>
          ),
        },
        withFunction && {
          title: t.common.function,
          kind: "name",
          cell: (job) => <a href={href("functions", job.function)}>{job.function}</a>,
        },
        { title: t.common.status, cell: (job) => <Progress job={job} /> },
        { title: t.jobs.attempts, cell: attempts },
        { title: t.common.created, cell: (job) => <Relative time={job.created_at} /> },
        { title: t.history.duration, kind: "number", cell: (job) => took(job) ?? <Nothing /> },
        {
          title: t.common.actions,
          kind: "actions",
          cell: (job) => (
            <>
              {job.phase === "Failed" && (
                <Button kind="quiet" icon="undo" label={t.jobs.retry} onClick={() => onRetry(job)} />
              )}
              <Button kind="quiet" icon="trash" label={t.common.delete} onClick={() => onRemove(job)} />
            </>
          ),
        },
      ]}
    />
  );
}

function Progress({ job }: { job: Job }) {
  const due = job.phase === "Pending" && job.run_at;
  return (
    <>
      <Phase job={job} />
      {due && Date.parse(due) > Date.now() && (
        <small>
          <Relative time={due} />
        </small>
      )}
    </>
  );
}
