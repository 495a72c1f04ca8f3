// Creating a key.

import { useState } from "preact/hooks";
import { api } from "../../api";
import { type NewKey, SCOPES, type Scope } from "../../api/types";
import { useLoad } from "../../lib/hooks";
import { toggled } from "../../lib/lists";
import { t } from "../../text";
import { FormDialog } from "../../ui/dialog";
import { Loaded } from "../../ui/feedback";
import { Checkbox, Chips, NameField, TextField } from "../../ui/fields";

export function KeyForm({ onCreated, onClose }: { onCreated: (key: NewKey) => void; onClose: () => void }) {
  const known = useLoad(api.functionNames, []);
  const [name, setName] = useState("");
  const [scopes, setScopes] = useState<Scope[]>(["read"]);
  const [limited, setLimited] = useState(false);
  const [functions, setFunctions] = useState<string[]>([]);
  const [ttl, setTtl] = useState("90d");

  async function create(): Promise<void> {
    if (scopes.length === 0) throw new Error(t.keys.needsScope);
    if (limited && functions.length === 0) throw new Error(t.keys.needsFunction);
    const limits = { functions: limited ? functions : undefined, ttl: ttl.trim() || undefined };
    onCreated(await api.createKey({ name, scopes, ...limits }));
  }
  return (
    <FormDialog title={t.keys.create} verb={t.common.create} onSubmit={create} onClose={onClose}>
      <NameField focused value={name} onValue={setName} />
      <fieldset class="field" aria-label={t.keys.scope}>
        <span class="label">{t.keys.scope}</span>
        {SCOPES.map((scope) => (
          <Checkbox
            key={scope}
            label={t.keys.scopes[scope]}
            hint={t.keys.scopeHints[scope]}
            checked={scopes.includes(scope)}
            onValue={() => setScopes(toggled(SCOPES, scopes, scope))}
          />
        ))}
      </fieldset>
      <div class="field">
        <span class="label">{t.sections.functions}</span>
        <Checkbox label={t.keys.limited} hint={t.keys.limitedHint} checked={limited} onValue={setLimited} />
        {limited && (
          <Loaded load={known}>
            {(names) =>
              names.length === 0 ? (
                <small>{t.common.functionFirst}</small>
              ) : (
                <Chips label={t.sections.functions} options={names} value={functions} onValue={setFunctions} />
              )
            }
          </Loaded>
        )}
      </div>
      <TextField
        label={t.settings.ttl}
        hint={t.keys.ttlHint}
        placeholder={t.settings.forever}
        value={ttl}
        onValue={setTtl}
      />
    </FormDialog>
  );
}
