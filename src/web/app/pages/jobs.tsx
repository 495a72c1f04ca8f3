// Background runs: all of them, or one function's.

import { useState } from "preact/hooks";
import { api } from "../api";
import type { Job } from "../api/types";
import { BUSY_POLL_MS, POLL_MS, useAction, useLoad } from "../lib/hooks";
import { href } from "../lib/router";
import { t } from "../text";
import { Button } from "../ui/button";
import { ask } from "../ui/dialog";
import { Empty, Failure, Loaded } from "../ui/feedback";
import { Table } from "../ui/table";
import { Nothing, Relative } from "../ui/values";
import { attempts, isUnfinished, JobDetails, Phase, took } from "./job-details";
import { JobForm } from "./job-form";

/** `only` is a function's name. */
export function Jobs({ only }: { only?: string }) {
  const load = useLoad(
    async () => (await api.jobs()).filter((job) => !only || job.function === only),
    [only],
    (jobs) => (jobs?.some(isUnfinished) ? BUSY_POLL_MS : POLL_MS),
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
        <JobForm functions={functions} onCreated={load.reload} onClose={() => setCreating(false)} />
      )}
      {open && <JobDetails job={open} onClose={() => setOpenName(undefined)} />}
    </div>
  );
}
