// The fields that a job and a schedule share.

import { isJson } from "../lib/json";
import { t } from "../text";
import { TextAreaField, TextField } from "../ui/fields";

interface Props {
  value: string;
  onValue: (value: string) => void;
}

export const EventField = (props: Props & { rows: number; placeholder?: string }) => (
  <TextAreaField label={t.jobs.event} hint={t.jobs.eventHint} {...props} />
);

export const RetriesField = (props: Props) => <TextField label={t.jobs.retries} numeric min={0} max={10} {...props} />;

/** JSON text, or `undefined` if nothing is typed. */
export function checkedEvent(typed: string): string | undefined {
  const text = typed.trim();
  if (text && !isJson(text)) throw new Error(t.jobs.notJson);
  return text || undefined;
}
