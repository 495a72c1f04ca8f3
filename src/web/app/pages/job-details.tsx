// One job: how far it has got, its event, its result and its log.

import { api } from "../api";
import { explainCall } from "../api/refusals";
import type { Attempt, Job } from "../api/types";
import { dateTime, duration } from "../lib/format";
import { pollWithin, useAction, useLoad } from "../lib/hooks";
import { indented } from "../lib/json";
import { t } from "../text";
import { Button } from "../ui/button";
import { Dialog } from "../ui/dialog";
import { CallFailure, Failure, Loaded } from "../ui/feedback";
import { Badge, Facts, HttpStatus, Output } from "../ui/values";

export const isUnfinished = (job: Job): boolean => job.phase === "Pending" || job.phase === "Running";

/** Often while a job runs or is about to, and seldom while it waits for its time. */
export function refreshMs(jobs: Job[]): number {
  const waits = jobs.filter(isUnfinished).map(({ run_at }) => (run_at ? Date.parse(run_at) - Date.now() : 0));
  return pollWithin(waits);
}

export const attempts = (job: Job): string =>
  t.common.partOf(`${job.attempts}`, `${Math.max(job.attempts, job.retries + 1)}`);

export const took = ({ started_at, finished_at }: Job): string | null =>
  started_at && finished_at && duration(Date.parse(finished_at) - Date.parse(started_at));

export function Phase({ job: { phase } }: { job: Job }) {
  const tones = { Pending: "plain", Running: "warn", Succeeded: "good", Failed: "bad" } as const;
  return <Badge tone={tones[phase]}>{t.phases[phase]}</Badge>;
}

/** A result that was not JSON comes as a string. */
const resultText = (json = ""): string => (json.startsWith('"') ? JSON.parse(json) : indented(json));

export function JobDetails({
  name,
  onChanged,
  onClose,
}: {
  name: string;
  onChanged: () => unknown;
  onClose: () => void;
}) {
  const load = useLoad(
    () => api.job(name),
    [name],
    (job) => refreshMs(job ? [job] : []),
  );
  const logs = useLoad(() => api.jobAttempts(name), [name, load.data?.invocation_id]);
  const retrying = useAction();
  async function retry(): Promise<void> {
    await api.retryJob(name);
    await Promise.all([load.reload(), onChanged()]);
  }
  return (
    <Dialog wide title={name} onClose={onClose}>
      <Loaded load={load}>
        {(job) => (
          <>
            <Facts
              facts={{
                [t.common.status]: <Phase job={job} />,
                [t.jobs.attempts]: attempts(job),
                ...(job.failure_of && { [t.jobs.failureOf]: job.failure_of }),
                ...(job.run_at && { [t.jobs.due]: dateTime(job.run_at) }),
                [t.history.started]: job.started_at && dateTime(job.started_at),
                [t.history.duration]: took(job),
              }}
            />
            <CallFailure
              call={logs.data?.find(({ error }) => error === job.error) ?? job}
              tone={isUnfinished(job) ? "warn" : "bad"}
            />
            <Failure error={retrying.error} />
            {job.phase === "Failed" && (
              <div>
                <Button icon="undo" busy={retrying.busy} onClick={() => retrying.run(retry)}>
                  {t.jobs.retry}
                </Button>
              </div>
            )}
            <h3>{t.jobs.event}</h3>
            <Output text={indented(job.event ?? "")} empty={t.jobs.noEvent} />
            <h3>{t.jobs.result}</h3>
            <Output text={resultText(job.result)} empty={t.jobs.noResult} />
            <Loaded load={logs}>
              {(all) => all.map((each) => <AttemptLog key={each.invocation_id} job={job} attempt={each} />)}
            </Loaded>
          </>
        )}
      </Loaded>
    </Dialog>
  );
}

function AttemptLog({ job, attempt }: { job: Job; attempt: Attempt }) {
  const { started_at, duration_ms, status, error, logs } = attempt;
  const title = t.jobs.attempt(attempt.attempt);
  return (
    <section class="stack" aria-label={title}>
      <h3 class="inline">
        {title}
        <HttpStatus status={status} failed={error !== null} />
        <span class="muted">{`${dateTime(started_at)}, ${duration(duration_ms)}`}</span>
      </h3>
      {error && error !== job.error && <p class="problems">{explainCall(attempt).sentence}</p>}
      <Output text={logs} empty={t.request.noLogs} />
    </section>
  );
}
