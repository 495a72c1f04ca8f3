// Starting a job.

import { useState } from "preact/hooks";
import { api } from "../api";
import { TIME_ZONE } from "../lib/format";
import { t } from "../text";
import { FormDialog } from "../ui/dialog";
import { Field, plainOptions, Segments, SelectField, TextField } from "../ui/fields";
import { checkedEvent, EventField, RetriesField } from "./event-fields";

const STARTS = ["now", "delay", "time"] as const;

export function JobForm({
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
  const [when, setWhen] = useState<(typeof STARTS)[number]>("now");
  const [delay, setDelay] = useState("10m");
  const [time, setTime] = useState("");
  async function start(): Promise<void> {
    await api.createJob({
      function: target,
      event: checkedEvent(event),
      retries: Number(retries),
      delay: when === "delay" ? delay.trim() : undefined,
      run_at: when === "time" ? new Date(time).toISOString() : undefined,
    });
    await onCreated();
  }
  return (
    <FormDialog
      title={t.jobs.create}
      verb={when === "now" ? t.jobs.start : t.common.create}
      onSubmit={start}
      onClose={onClose}
    >
      <div class="columns">
        <SelectField label={t.common.function} value={target} options={plainOptions(functions)} onValue={setTarget} />
        <RetriesField value={retries} onValue={setRetries} />
      </div>
      <EventField rows={6} placeholder="{}" value={event} onValue={setEvent} />
      <Segments
        label={t.schedules.when}
        value={when}
        options={STARTS.map((each) => [each, t.jobs.starts[each]])}
        onValue={setWhen}
      />
      {when === "delay" && (
        <TextField label={t.jobs.delay} hint={t.jobs.delayHint} required value={delay} onValue={setDelay} />
      )}
      {when === "time" && (
        <Field label={t.jobs.time} hint={t.schedules.shownIn(TIME_ZONE)}>
          {(control) => (
            <input
              {...control}
              type="datetime-local"
              required
              value={time}
              onInput={({ currentTarget }) => setTime(currentTarget.value)}
            />
          )}
        </Field>
      )}
    </FormDialog>
  );
}
