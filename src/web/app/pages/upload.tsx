// A zip, linted first, becomes a new function or a new version of one.

import { useEffect, useState } from "preact/hooks";
import { deployArchive, type Lint, lintArchive } from "../api/archives";
import { createFromArchive } from "../api/create";
import { explainLint } from "../api/refusals";
import type { FunctionDetail, Language } from "../api/types";
import { size } from "../lib/format";
import { useLoad, useSettled } from "../lib/hooks";
import { ALL_LANGUAGES, commonestLanguage, LANGUAGES, languageOf, languageOptions } from "../lib/languages";
import { freeName } from "../lib/names";
import { go, useUnsavedWork } from "../lib/router";
import { namesIn } from "../lib/zip";
import { t } from "../text";
import { FormDialog } from "../ui/dialog";
import { Explained, Failure, Notice } from "../ui/feedback";
import { NameField, SelectField, TextField } from "../ui/fields";
import { Icon } from "../ui/icon";
import { BuildLog } from "./build-log";
import { confirmIfCodeChanged } from "./function/newer-code";

/** The heading counts them all. */
const MAX_FINDINGS = 20;

interface Props {
  zip: File;
  /** The function whose code it replaces. Without one, a function is made, under a name that is not `taken`. */
  fn?: FunctionDetail;
  taken?: string[];
  onDeployed?: () => unknown;
  onClose: () => void;
}

export function Upload({ zip, fn, taken = [], onDeployed, onClose }: Props) {
  const [name, setName] = useState(() => freeName(zip.name.replace(/\.zip$/i, ""), taken));
  const [language, setLanguage] = useState(fn?.language ?? undefined);
  const [typed, setTyped] = useState(fn?.entrypoint ?? "");
  const [style, setStyle] = useState(fn?.handler_style ?? "");
  const [message, setMessage] = useState("");
  const [loaded] = useState(fn);
  const [sent, setSent] = useState<number>();
  useEffect(() => {
    namesIn(zip).then((names) => setLanguage((known) => known ?? commonestLanguage(names) ?? "python"));
  }, [zip]);

  useUnsavedWork(sent !== undefined, "functions", ...(fn ? [fn.name] : []));

  const usual = language ? LANGUAGES[language].entrypoint : "";
  const settled = useSettled(typed.trim(), 400);
  const named = style ? { handler_style: style } : {};
  const lint = useLoad(
    async () => language && lintArchive(zip, { language, entrypoint: settled || usual, ...named }),
    [zip, language, settled, style],
  );
  const failing = Boolean(lint.error) || lint.data?.results.some((result) => !result.ok);

  async function deploy(language: Language, check: boolean): Promise<void> {
    const entrypoint = typed.trim() || usual;
    const described = message.trim() ? { message: message.trim() } : {};
    setSent(0);
    try {
      if (loaded) {
        // Unless the user changed it, the entrypoint is the latest one.
        const deployOn = (latest: FunctionDetail): Promise<void> =>
          deployArchive(
            latest,
            zip,
            { entrypoint: entrypoint === loaded.entrypoint ? latest.entrypoint : entrypoint, check, ...described },
            setSent,
          );
        if (await confirmIfCodeChanged(loaded, deployOn)) await onDeployed?.();
      } else {
        await createFromArchive({ name, language, entrypoint, ...named }, zip, setSent);
        go("functions", name);
      }
    } finally {
      setSent(undefined);
    }
  }
  return (
    <FormDialog
      title={fn ? t.upload.replace(fn.name) : t.upload.create}
      verb={failing ? t.code.deployAnyway : t.code.deploy}
      disabled={!lint.data && !lint.error}
      onSubmit={async (check) => language && deploy(language, check)}
      onClose={onClose}
    >
      <p class="chosen-file">
        <Icon name="file" />
        <span class="clipped">{zip.name}</span>
        <span class="muted">{size(zip.size)}</span>
      </p>
      {!fn && <NameField focused value={name} onValue={setName} />}
      <div class="columns">
        <SelectField
          label={t.common.language}
          disabled={Boolean(fn?.language)}
          value={language ?? "python"}
          options={languageOptions(ALL_LANGUAGES)}
          onValue={setLanguage}
        />
        <TextField label={t.settings.entrypoint} placeholder={usual} value={typed} onValue={setTyped} />
      </div>
      {!fn && (
        <SelectField
          label={t.settings.style}
          value={style}
          options={[["", t.upload.findStyle], ...Object.entries(t.settings.styles)]}
          onValue={setStyle}
        />
      )}
      {fn && (
        <TextField
          label={t.versions.message}
          hint={t.versions.messageHint}
          maxLength={1000}
          value={message}
          onValue={setMessage}
        />
      )}
      {lint.error ? (
        <Failure error={lint.error} />
      ) : lint.data ? (
        <Findings lint={lint.data} />
      ) : (
        <Progress label={t.upload.linting} />
      )}
      {sent !== undefined &&
        (sent < 1 ? (
          <Progress label={t.upload.sending(Math.round(sent * 100))} part={sent} />
        ) : (
          <Progress label={t.upload.building} />
        ))}
      <BuildLog name={fn?.name ?? name} deploying={sent === 1} />
    </FormDialog>
  );
}

function Findings({ lint: { results, complete, entrypoint } }: { lint: Lint }) {
  const failed = results.filter((result) => !result.ok);
  // The entrypoint's result repeats its file's syntax error.
  const diagnostics = failed.filter(
    ({ line, output }) => line || !failed.some((other) => other.line && output?.endsWith(`${other.output}`)),
  );
  const files = results.filter((result) => languageOf(result.file) && !result.output).length;
  return (
    <Notice tone={diagnostics.length > 0 ? "bad" : "good"}>
      <strong>{diagnostics.length > 0 ? t.code.problems(diagnostics.length) : t.upload.clean(files)}</strong>
      {diagnostics.slice(0, MAX_FINDINGS).map((result) => (
        <Explained key={result.file} {...explainLint(result, entrypoint)} />
      ))}
      {!complete && <p>{t.upload.partly}</p>}
    </Notice>
  );
}

function Progress({ label, part }: { label: string; part?: number }) {
  return (
    <p class="progress" role="status">
      {part === undefined && <span class="spinner" />}
      {label}
      {part !== undefined && <progress value={part} aria-label={label} />}
    </p>
  );
}
