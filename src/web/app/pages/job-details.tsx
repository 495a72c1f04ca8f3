// One job: how far it has got, its result and its log.

import { api } from "../api";
import type { Job } from "../api/types";
import { dateTime, duration } from "../lib/format";
import { useLoad } from "../lib/hooks";
import { t } from "../text";
import { Dialog } from "../ui/dialog";
import { Loaded, Notice } from "../ui/feedback";
import { Badge, Facts, Output } from "../ui/values";

export const isUnfinished = (job: Job): boolean => job.phase === "Pending" || job.phase === "Running";

export const attempts = (job: Job): string =>
  t.common.partOf(`${job.attempts}`, `${Math.max(job.attempts, job.retries + 1)}`);

export const took = ({ started_at, finished_at }: Job): string | null =>
  started_at && finished_at && duration(Date.parse(finished_at) - Date.parse(started_at));

export function Phase({ job: { phase } }: { job: Job }) {
  const tones = { Pending: "plain", Running: "warn", Succeeded: "good", Failed: "bad" } as const;
  return <Badge tone={tones[phase]}>{t.phases[phase]}</Badge>;
}

const asText = (result: unknown): string =>
  typeof result === "string" ? result : result === null ? "" : JSON.stringify(result, null, 2);

export function JobDetails({ job, onClose }: { job: Job; onClose: () => void }) {
  const id = job.invocation_id;
  const call = useLoad(async () => (id ? api.invocation(job.function, id) : undefined), [id]);
  const result = useLoad(async () => asText(await api.jobResult(job.name)), [job.name, id]);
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
      <Loaded load={result}>{(text) => <Output text={text} empty={t.jobs.noResult} />}</Loaded>
      {id && (
        <>
          <h3>{t.request.logs}</h3>
          <Loaded load={call}>{(call) => <Output text={call?.logs ?? ""} empty={t.request.noLogs} />}</Loaded>
        </>
      )}
    </Dialog>
  );
}
