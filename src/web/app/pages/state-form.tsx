// Adding and changing a value of state. Neither overwrites what a function has written meanwhile.

import { useState } from "preact/hooks";
import { hasCode } from "../api/http";
import { type StateValue, stateApi } from "../api/state";
import { download } from "../lib/browser";
import { t } from "../text";
import { Button } from "../ui/button";
import { Dialog, FormDialog } from "../ui/dialog";
import { TextAreaField, TextField } from "../ui/fields";

interface Props {
  onSaved: () => Promise<void>;
  onClose: () => void;
}

export const NewValueForm = (props: Props) => <ValueForm text="" {...props} />;

export function ValueDialog({ stored, ...props }: Props & { stored: StateValue }) {
  const text = editableText(stored.bytes);
  if (text !== undefined) return <ValueForm stored={stored} text={text} {...props} />;
  return (
    <Dialog title={stored.key} onClose={props.onClose}>
      <p class="muted">{t.state.notEditable}</p>
      <footer>
        <Button icon="download" onClick={() => download(stored.key, new Blob([stored.bytes]))}>
          {t.common.download}
        </Button>
      </footer>
    </Dialog>
  );
}

/** `undefined` for what a text field would change. */
function editableText(bytes: ArrayBuffer): string | undefined {
  const text = new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes);
  return ["\ufffd", "\r", "\0"].some((character) => text.includes(character)) ? undefined : text;
}

const secondsUntil = (time: string): string => `${Math.max(1, Math.ceil((Date.parse(time) - Date.now()) / 1000))}s`;

function ValueForm({ stored, text, onSaved, onClose }: Props & { stored?: StateValue; text: string }) {
  const [key, setKey] = useState(stored?.key ?? "");
  const [value, setValue] = useState(text);
  const [ttl, setTtl] = useState(stored?.expiresAt ? secondsUntil(stored.expiresAt) : "");

  async function save(): Promise<void> {
    await stateApi.put(key, value, ttl, stored?.etag ?? null).catch((error: unknown) => {
      throw hasCode(error, "precondition_failed") ? new Error(stored ? t.state.changed : t.state.exists) : error;
    });
    await onSaved();
  }
  return (
    <FormDialog title={stored ? t.state.edit : t.state.create} verb={t.common.save} onSubmit={save} onClose={onClose}>
      <TextField label={t.state.key} required focused={!stored} disabled={!!stored} value={key} onValue={setKey} />
      <TextAreaField label={t.common.value} hint={t.state.valueHint} rows={8} value={value} onValue={setValue} />
      <TextField
        label={t.settings.ttl}
        hint={t.state.ttlHint}
        placeholder={t.settings.forever}
        value={ttl}
        onValue={setTtl}
      />
    </FormDialog>
  );
}
