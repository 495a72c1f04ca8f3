// A function's settings, environment variables and secrets, and deleting it.

import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import { api } from "../../api";
import { onLatest } from "../../api/latest";
import { METHODS, type Trigger } from "../../api/types";
import { dateTime } from "../../lib/format";
import { useAction, useLoad, useShortcut } from "../../lib/hooks";
import { go, useUnsavedWork } from "../../lib/router";
import { t } from "../../text";
import { Button } from "../../ui/button";
import { ask } from "../../ui/dialog";
import { Failure, Notice } from "../../ui/feedback";
import { Checkbox, Chips, plainOptions, SelectField, TextField } from "../../ui/fields";
import { Pairs } from "../../ui/pairs";
import { toast } from "../../ui/toast";
import { HttpTriggers } from "./http-triggers";
import { confirmIfCodeChanged } from "./newer-code";
import { type ChosenSecret, SecretForm, Secrets } from "./secrets";
import { conflictsOf, type Form, formOf, NO_DRAFT, remaining, requestOf, withField } from "./settings-form";
import type { TabProps } from "./tab";

export function Settings({ fn, reload, triggers }: TabProps & { triggers: Trigger[] }) {
  const [secret, setSecret] = useState<ChosenSecret>();
  return (
    <>
      <SettingsForm fn={fn} reload={reload} triggers={triggers} onSecret={setSecret} />
      {/* Outside the settings, since forms do not nest. */}
      {secret && <SecretForm {...secret} fn={fn} reload={reload} onClose={() => setSecret(undefined)} />}
    </>
  );
}

interface FormProps extends TabProps {
  triggers: Trigger[];
  onSecret: (secret: ChosenSecret) => void;
}

function SettingsForm({ fn, reload, triggers, onSecret }: FormProps) {
  const saved = formOf(fn);
  const [draft, setDraft] = useState(NO_DRAFT);
  const [revealed, setRevealed] = useState(false);
  const [saving, deleting] = [useAction(), useAction()];
  const form = { ...saved, ...draft.to };
  const dirty = Object.keys(draft.to).length > 0;
  // The save bar may appear over the field that is being edited.
  useEffect(() => {
    if (dirty) document.activeElement?.scrollIntoView({ block: "nearest" });
  }, [dirty]);

  const set =
    <K extends keyof Form>(key: K) =>
    (value: Form[K]): void =>
      setDraft((old) => withField(old, saved, key, value));
  const bind = <K extends keyof Form>(key: K) => ({ value: form[key], onValue: set(key) });

  function submit(event: Event): void {
    event.preventDefault();
    save(true);
  }

  function save(check: boolean): void {
    saving.run(async () => {
      const request = { ...requestOf(draft), ...(!check && { check }) };
      const sent = await onLatest(fn.name, async (latest) => {
        const names = conflictsOf(draft, formOf(latest)).join(", ");
        if (names && !(await ask(t.conflicts.settings, t.conflicts.settingsText(names), t.conflicts.keepMine)))
          return false;
        await api.changeFunction(latest, request);
        return true;
      });
      await reload();
      if (!sent) return;
      setDraft((now) => remaining(now, draft));
      toast(t.settings.saved);
    });
  }

  function revert(): void {
    setDraft(NO_DRAFT);
    saving.clear();
  }

  async function remove(): Promise<void> {
    if (!(await ask(t.common.deleteQuestion(fn.name), t.settings.deleteText, t.common.delete))) return;
    await deleting.run(async () => {
      if (!(await confirmIfCodeChanged(fn, api.deleteFunction))) return reload();
      toast(t.settings.deleted(fn.name));
      go("functions");
    });
  }

  useUnsavedWork(dirty, "functions", fn.name, "settings");
  useShortcut("s", true, () => dirty && document.forms.namedItem("settings")?.requestSubmit());

  return (
    <form name="settings" class="settings-form" onSubmit={submit}>
      <Group title={t.settings.general} text={t.settings.generalText}>
        <TextField label={t.settings.description} maxLength={1000} {...bind("description")} />
        <TextField
          label={t.settings.ttl}
          hint={t.settings.ttlHint}
          placeholder={
            fn.expires_at && form.ttl !== null ? t.settings.expiresAt(dateTime(fn.expires_at)) : t.settings.forever
          }
          disabled={form.ttl === null}
          value={form.ttl ?? ""}
          onValue={(ttl) => set("ttl")(ttl.trim())}
        />
        {fn.expires_at && (
          <Checkbox
            label={t.settings.keep}
            checked={form.ttl === null}
            onValue={(keep) => set("ttl")(keep ? null : "")}
          />
        )}
      </Group>
      <Group title={t.settings.access} text={t.settings.accessText}>
        <TextField
          label={t.settings.route}
          hint={t.settings.routeHint}
          class="mono"
          required={Boolean(fn.route)}
          {...bind("route")}
        />
        <Chips label={t.settings.methods} options={METHODS} {...bind("methods")} />
        <Checkbox
          label={t.settings.public}
          hint={t.settings.publicHint}
          checked={form.public}
          onValue={set("public")}
        />
        <HttpTriggers triggers={triggers} reload={reload} />
        {fn.host_url && <HostName url={fn.host_url} />}
      </Group>
      <Group title={t.settings.running} text={t.settings.runningText}>
        <div class="columns">
          <TextField
            label={t.settings.entrypoint}
            class="mono"
            required={Boolean(fn.entrypoint)}
            {...bind("entrypoint")}
          />
          <SelectField
            label={t.settings.style}
            options={Object.entries(t.settings.styles)}
            {...bind("handler_style")}
          />
          <TextField label={t.settings.timeout} numeric required min={1} {...bind("timeout")} />
          <TextField label={t.settings.memory} numeric required min={1} {...bind("memory_mb")} />
        </div>
        <TextField
          label={t.settings.concurrency}
          hint={t.settings.concurrencyHint}
          numeric
          required
          min={1}
          {...bind("concurrency")}
        />
        <SelectField
          label={t.settings.packaging}
          hint={t.settings.packagingHint}
          options={Object.entries(t.settings.packagings) as [Form["packaging"], string][]}
          {...bind("packaging")}
        />
        <OnFailure name={fn.name} {...bind("on_failure")} />
        {fn.advice && <Notice tone="warn">{fn.language === "php" ? t.settings.waitingPhp : t.settings.waiting}</Notice>}
      </Group>
      <Group title={t.settings.variables} text={t.settings.variablesText}>
        {Object.values(fn.env_vars).includes(null) ? (
          <VariableNames names={Object.keys(fn.env_vars)} />
        ) : (
          <>
            <Pairs multiline pairs={form.env_vars} masked={!revealed} onValue={set("env_vars")} />
            <Checkbox label={t.settings.reveal} checked={revealed} onValue={setRevealed} />
          </>
        )}
      </Group>
      <Group title={t.secrets.title} text={t.secrets.text}>
        <Secrets fn={fn} reload={reload} onEdit={onSecret} />
      </Group>
      <Group title={t.settings.deletion} text={t.settings.deleteText}>
        <Failure error={deleting.error} />
        <div>
          <Button kind="danger" icon="trash" busy={deleting.busy} onClick={remove}>
            {t.settings.delete}
          </Button>
        </div>
      </Group>
      {dirty && (
        <div class="card save-bar">
          <Failure error={saving.error} onSkipCheck={() => save(false)} />
          <div class="toolbar">
            <p>{t.settings.edited}</p>
            <Button onClick={revert}>{t.code.discard}</Button>
            <Button kind="primary" submits shortcut="S" busy={saving.busy}>
              {t.common.save}
            </Button>
          </div>
        </div>
      )}
    </form>
  );
}

function OnFailure({ name, value, onValue }: { name: string; value: string; onValue: (value: string) => void }) {
  const names = useLoad(api.functionNames, []).data ?? [];
  // The chosen one may have been deleted.
  const others = [...new Set([...names, value])].filter((each) => each && each !== name);
  return (
    <SelectField
      label={t.settings.onFailure}
      hint={t.settings.onFailureHint}
      value={value}
      options={[["", t.settings.noFunction], ...plainOptions(others)]}
      onValue={onValue}
    />
  );
}

function VariableNames({ names }: { names: string[] }) {
  return (
    <div class="field">
      <ul class="card items">
        {names.map((name) => (
          <li key={name}>
            <code>{name}</code>
          </li>
        ))}
      </ul>
      <small>{t.settings.valuesHidden}</small>
    </div>
  );
}

function HostName({ url }: { url: string }) {
  return (
    <div class="field">
      <span class="label">{t.settings.host}</span>
      <a class="clipped mono" href={url} target="_blank" rel="noreferrer">
        {url}
      </a>
      <small>{t.settings.hostHint}</small>
    </div>
  );
}

function Group({ title, text, children }: { title: string; text: string; children: ComponentChildren }) {
  return (
    <section class="group">
      <div>
        <h2>{title}</h2>
        <p class="muted">{text}</p>
      </div>
      <div class="stack">{children}</div>
    </section>
  );
}
