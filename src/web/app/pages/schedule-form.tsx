// Making or changing a schedule.

import { useState } from "preact/hooks";
import { api } from "../api";
import { METHODS, type Schedule } from "../api/types";
import { TIME_ZONE } from "../lib/format";
import { freeName } from "../lib/names";
import { t } from "../text";
import { FormDialog } from "../ui/dialog";
import { NameField, plainOptions, SelectField, TextField } from "../ui/fields";
import { checkedEvent, EventField, RetriesField } from "./event-fields";

const PRESETS = [
  ["* * * * *", "minutely"],
  ["0 * * * *", "hourly"],
  ["0 9 * * *", "daily"],
  ["0 9 * * 1-5", "weekdays"],
] as const;

export function splitCron(cron: string): { zone: string; expression: string } {
  const [, zone = "UTC", expression = cron] = cron.match(/^(?:CRON_)?TZ=(\S+)\s+(.*)$/) ?? [];
  return { zone, expression };
}

/** A zone that is typed into the expression wins. */
const joinCron = (zone: string, expression: string): string =>
  zone === "UTC" || expression.includes("TZ=") ? expression : `CRON_TZ=${zone} ${expression}`;

interface Props {
  schedule?: Schedule;
  functions: string[];
  taken: string[];
  onSaved: () => Promise<void>;
  onClose: () => void;
}

export function ScheduleForm({ schedule, functions, taken, onSaved, onClose }: Props) {
  const start = schedule ? splitCron(schedule.cron) : { zone: TIME_ZONE, expression: "0 * * * *" };
  const [target, setTarget] = useState(schedule?.function ?? functions[0] ?? "");
  const [typed, setTyped] = useState(schedule?.name);
  const [expression, setExpression] = useState(start.expression);
  const [zone, setZone] = useState(start.zone);
  const [method, setMethod] = useState(schedule?.method ?? "POST");
  const [subpath, setSubpath] = useState(schedule?.subpath ?? "");
  const [event, setEvent] = useState(schedule?.event ?? "");
  const [retries, setRetries] = useState(`${schedule?.retries ?? 0}`);
  const name = typed ?? freeName(`${target}-timer`, taken);

  async function save(): Promise<void> {
    const fields = {
      function: target,
      cron: joinCron(zone, expression.trim()),
      method,
      subpath,
      event: checkedEvent(event),
      retries: Number(retries),
    };
    if (schedule) {
      // Only what the user changed, so that what someone else has changed meanwhile stays.
      const shown: Record<string, unknown> = { ...schedule, cron: joinCron(start.zone, start.expression) };
      const changed = Object.entries(fields).filter(([key, value]) => value !== shown[key]);
      await api.changeSchedule(name, Object.fromEntries(changed.map(([key, value]) => [key, value ?? null])));
    } else {
      await api.createSchedule({ ...fields, name, enabled: true });
    }
    await onSaved();
  }
  return (
    <FormDialog
      title={schedule ? t.schedules.edit : t.schedules.create}
      verb={schedule ? t.common.save : t.common.create}
      onSubmit={save}
      onClose={onClose}
    >
      <div class="columns">
        <SelectField label={t.common.function} value={target} options={plainOptions(functions)} onValue={setTarget} />
        <NameField disabled={Boolean(schedule)} value={name} onValue={setTyped} />
      </div>
      <TextField
        label={t.schedules.cron}
        hint={t.schedules.cronHint}
        class="mono"
        required
        focused
        value={expression}
        onValue={setExpression}
      />
      <div class="chips">
        {PRESETS.map(([preset, title]) => (
          <button key={preset} type="button" aria-pressed={preset === expression} onClick={() => setExpression(preset)}>
            {t.schedules.presets[title]}
          </button>
        ))}
      </div>
      <SelectField
        label={t.schedules.zone}
        value={zone}
        options={plainOptions([...new Set([start.zone, TIME_ZONE, "UTC", ...Intl.supportedValuesOf("timeZone")])])}
        onValue={setZone}
      />
      <div class="columns">
        <SelectField label={t.request.method} value={method} options={plainOptions(METHODS)} onValue={setMethod} />
        <TextField label={t.request.path} placeholder="/" value={subpath} onValue={setSubpath} />
      </div>
      <EventField rows={2} value={event} onValue={setEvent} />
      <RetriesField value={retries} onValue={setRetries} />
    </FormDialog>
  );
}
