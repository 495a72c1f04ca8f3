// Starting a job.

import { useState } from "preact/hooks";
import { api } from "../api";
import { isJson } from "../lib/json";
import { t } from "../text";
import { FormDialog } from "../ui/dialog";
import { Field, plainOptions, SelectField, TextField, VERBATIM } from "../ui/fields";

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
