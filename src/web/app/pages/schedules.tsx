// Schedules: all of them, or one function's.

import { useState } from "preact/hooks";
import { api } from "../api";
import type { Schedule } from "../api/types";
import { dateTime, TIME_ZONE } from "../lib/format";
import { pollWithin, useAction, useLoad } from "../lib/hooks";
import { href } from "../lib/router";
import { t } from "../text";
import { Button } from "../ui/button";
import { ask } from "../ui/dialog";
import { Empty, Failure, Loaded } from "../ui/feedback";
import { Table } from "../ui/table";
import { Badge, HttpStatus, Relative } from "../ui/values";
import { type CallAddress, CallDetails } from "./call-details";
import { ScheduleForm, splitCron } from "./schedule-form";

/** `only` is a function's name. */
export function Schedules({ only }: { only?: string }) {
  async function read(): Promise<{ schedules: Schedule[]; functions: string[]; taken: string[] }> {
    const [triggers, functions] = await Promise.all([api.triggers(), only ? [only] : api.functionNames()]);
    const shown = triggers.filter((trigger) => trigger.type === "cron" && (!only || trigger.function === only));
    const schedules = await Promise.all(shown.map(({ name }) => api.schedule(name)));
    return { schedules, functions, taken: triggers.map(({ name }) => name) };
  }
  const load = useLoad(read, [only], (data) => untilNextRun(data?.schedules ?? []));
  const [editing, setEditing] = useState<{ schedule?: Schedule }>();
  const [call, setCall] = useState<CallAddress>();
  const [error, setError] = useState<unknown>();
  const functions = load.data?.functions ?? [];

  async function change(work: () => Promise<unknown>): Promise<void> {
    await work().then(() => setError(undefined), setError);
    await load.reload();
  }
  return (
    <div class={only ? "stack" : "page"}>
      <header class="toolbar">
        {!only && <h1>{t.sections.schedules}</h1>}
        <p class="muted">{t.schedules.shownIn(TIME_ZONE)}</p>
        <Button kind="primary" icon="plus" disabled={functions.length === 0} onClick={() => setEditing({})}>
          {t.schedules.create}
        </Button>
      </header>
      <Failure error={error} />
      <Loaded load={load}>
        {({ schedules }) =>
          schedules.length === 0 ? (
            <Empty
              icon="clock"
              title={t.schedules.none}
              text={functions.length > 0 ? t.schedules.noneText : t.common.functionFirst}
            />
          ) : (
            <Table
              rows={schedules}
              id={({ name }) => name}
              columns={[
                { title: t.common.name, kind: "name", cell: ({ name }) => <strong>{name}</strong> },
                !only && {
                  title: t.common.function,
                  kind: "name",
                  cell: (row) => <a href={href("functions", row.function)}>{row.function}</a>,
                },
                { title: t.schedules.when, cell: ({ cron }) => <Cron cron={cron} /> },
                { title: t.schedules.last, cell: (row) => <LastRun schedule={row} onOpen={setCall} /> },
                { title: t.schedules.next, cell: (row) => <NextRun schedule={row} /> },
                {
                  title: t.common.actions,
                  kind: "actions",
                  cell: (schedule) => (
                    <Actions
                      schedule={schedule}
                      change={change}
                      onRan={setCall}
                      onEdit={() => setEditing({ schedule })}
                    />
                  ),
                },
              ]}
            />
          )
        }
      </Loaded>
      {editing && (
        <ScheduleForm
          {...editing}
          functions={functions}
          taken={load.data?.taken ?? []}
          onSaved={load.reload}
          onClose={() => setEditing(undefined)}
        />
      )}
      {call && <CallDetails {...call} onClose={() => setCall(undefined)} />}
    </div>
  );
}

/** So that a run shows up just after it is due. */
function untilNextRun(schedules: Schedule[]): number {
  const waits = schedules
    .flatMap(({ next_runs }) => next_runs.slice(0, 1))
    .map((time) => Date.parse(time) - Date.now());
  return pollWithin(waits.map((wait) => wait + 1000));
}

function Cron({ cron }: { cron: string }) {
  const { zone, expression } = splitCron(cron);
  return (
    <>
      <code>{expression}</code>
      {!expression.startsWith("@every") && <small>{zone}</small>}
    </>
  );
}

function LastRun({ schedule, onOpen }: { schedule: Schedule; onOpen: (call: CallAddress) => void }) {
  const run = schedule.last_run;
  if (!run) return <span class="muted">{t.schedules.never}</span>;
  return (
    <>
      <button type="button" class="link inline" onClick={() => onOpen({ name: run.function, id: run.invocation_id })}>
        {dateTime(run.started_at)}
        <HttpStatus status={run.status} />
      </button>
      <small>
        <Relative time={run.started_at} />
      </small>
    </>
  );
}

function NextRun({ schedule: { next_runs } }: { schedule: Schedule }) {
  const [next] = next_runs;
  if (!next) return <Badge tone="plain">{t.schedules.paused}</Badge>;
  return (
    <>
      <span title={next_runs.map(dateTime).join("\n")}>{dateTime(next)}</span>
      <small>
        <Relative time={next} />
      </small>
    </>
  );
}

interface ActionsProps {
  schedule: Schedule;
  change: (work: () => Promise<unknown>) => Promise<void>;
  onRan: (call: CallAddress) => void;
  onEdit: () => void;
}

function Actions({ schedule, change, onRan, onEdit }: ActionsProps) {
  const { name, enabled } = schedule;
  const running = useAction();
  const run = async (): Promise<void> => onRan({ name: schedule.function, id: (await api.runSchedule(name)).id });
  async function remove(): Promise<void> {
    if (await ask(t.common.deleteQuestion(name), t.schedules.deleteText, t.common.delete))
      await change(() => api.deleteSchedule(name));
  }
  return (
    <>
      <Button kind="quiet" icon="bolt" busy={running.busy} onClick={() => running.run(() => change(run))}>
        {t.schedules.runNow}
      </Button>
      <Button
        kind="quiet"
        icon={enabled ? "pause" : "play"}
        label={enabled ? t.schedules.pause : t.schedules.resume}
        onClick={() => change(() => api.changeSchedule(name, { enabled: !enabled }))}
      />
      <Button kind="quiet" icon="edit" label={t.common.edit} onClick={onEdit} />
      <Button kind="quiet" icon="trash" label={t.common.delete} onClick={remove} />
    </>
  );
}
