// A function's secrets. The server gives only their names, so each is set or removed by itself, at once.

import { useState } from "preact/hooks";
import { api } from "../../api";
import { useAction } from "../../lib/hooks";
import { t } from "../../text";
import { Button } from "../../ui/button";
import { ask, FormDialog } from "../../ui/dialog";
import { Failure } from "../../ui/feedback";
import { TextAreaField, TextField } from "../../ui/fields";
import { toast } from "../../ui/toast";
import type { TabProps } from "./tab";

/** With no name, it is a new one. */
export interface ChosenSecret {
  name?: string;
}

export function Secrets({ fn, reload, onEdit }: TabProps & { onEdit: (secret: ChosenSecret) => void }) {
  const removal = useAction();
  async function remove(name: string): Promise<void> {
    if (await ask(t.common.deleteQuestion(name), t.secrets.deleteText, t.common.delete))
      await removal.run(() => api.setSecret(fn.name, name, null).then(reload));
  }
  return (
    <>
      {fn.secrets.length > 0 && (
        <ul class="card items">
          {fn.secrets.map((name) => (
            <li key={name}>
              <code>{name}</code>
              <Button kind="quiet" icon="edit" label={t.secrets.replace(name)} onClick={() => onEdit({ name })} />
              <Button kind="quiet" icon="trash" label={t.secrets.remove(name)} onClick={() => remove(name)} />
            </li>
          ))}
        </ul>
      )}
      <Failure error={removal.error} />
      <div>
        <Button icon="plus" onClick={() => onEdit({})}>
          {t.secrets.add}
        </Button>
      </div>
    </>
  );
}

export function SecretForm({ fn, reload, name, onClose }: TabProps & ChosenSecret & { onClose: () => void }) {
  const [typed, setTyped] = useState("");
  const [value, setValue] = useState("");
  async function save(): Promise<void> {
    const secret = name ?? typed.trim();
    if (!name && fn.secrets.includes(secret)) throw new Error(t.secrets.exists(secret));
    await api.setSecret(fn.name, secret, value);
    await reload();
    toast(t.secrets.saved(secret));
  }
  return (
    <FormDialog
      title={name ? t.secrets.replace(name) : t.secrets.add}
      verb={t.common.save}
      onSubmit={save}
      onClose={onClose}
    >
      {!name && <TextField label={t.common.name} class="mono" required focused value={typed} onValue={setTyped} />}
      <TextAreaField
        label={t.common.value}
        hint={t.secrets.valueHint}
        masked
        required
        rows={3}
        value={value}
        onValue={setValue}
      />
    </FormDialog>
  );
}
