// The list of functions, and for an empty account the prompt to create one.

import { useState } from "preact/hooks";
import { api } from "../api";
import { splitUrl } from "../api/request";
import type { FunctionSummary, Language, Trigger } from "../api/types";
import { POLL_MS, useLoad } from "../lib/hooks";
import { ALL_LANGUAGES, LANGUAGES } from "../lib/languages";
import { href } from "../lib/router";
import { t } from "../text";
import { Button } from "../ui/button";
import { Empty, Loaded } from "../ui/feedback";
import { SearchField } from "../ui/fields";
import { Table } from "../ui/table";
import { Badge, Countdown, LanguageIcon, LanguageName, Nothing, Relative, Status } from "../ui/values";
import { ZipPicker } from "../ui/zip-picker";
import { NewFunction } from "./new-function";
import { QuotaMeters } from "./quotas";
import { Upload } from "./upload";

export function FunctionsPage() {
  const load = useLoad(
    () => Promise.all([api.functions(), api.triggers(), api.quotas()]),
    [],
    () => POLL_MS,
  );
  const languages = useLoad(api.status, []).data?.languages ?? ALL_LANGUAGES;
  const [creating, setCreating] = useState<Language>();
  const [zip, setZip] = useState<File>();
  const [filter, setFilter] = useState("");
  const taken = load.data?.[0].map(({ name }) => name) ?? [];

  return (
    <div class="page">
      <header class="toolbar">
        <h1>{t.sections.functions}</h1>
        {taken.length > 0 && <SearchField label={t.functions.filter} value={filter} onValue={setFilter} />}
        <ZipPicker onFile={setZip} />
        <Button
          kind="primary"
          icon="plus"
          onClick={() => setCreating(ALL_LANGUAGES.find((each) => languages.includes(each)) ?? "python")}
        >
          {t.create.title}
        </Button>
      </header>
      <Loaded load={load}>
        {([functions, triggers, quotas]) =>
          functions.length === 0 ? (
            <Welcome languages={languages} onChoose={setCreating} />
          ) : (
            <>
              <List functions={functions} triggers={triggers} filter={filter.trim().toLowerCase()} />
              <QuotaMeters quotas={quotas} />
            </>
          )
        }
      </Loaded>
      {creating && (
        <NewFunction first={creating} languages={languages} taken={taken} onClose={() => setCreating(undefined)} />
      )}
      {zip && <Upload zip={zip} taken={taken} onClose={() => setZip(undefined)} />}
    </div>
  );
}

function Welcome({ languages, onChoose }: { languages: Language[]; onChoose: (language: Language) => void }) {
  return (
    <Empty icon="bolt" title={t.functions.welcome} text={t.functions.welcomeText}>
      <div class="starters">
        {ALL_LANGUAGES.map((language) => (
          <button
            key={language}
            type="button"
            disabled={!languages.includes(language)}
            onClick={() => onChoose(language)}
          >
            <LanguageIcon language={language} />
            {LANGUAGES[language].title}
            {!languages.includes(language) && <small>{t.functions.notInstalled}</small>}
          </button>
        ))}
      </div>
      <p>{t.functions.orDrop}</p>
    </Empty>
  );
}

function List({ functions, triggers, filter }: { functions: FunctionSummary[]; triggers: Trigger[]; filter: string }) {
  const routeOf = (fn: FunctionSummary): string | undefined =>
    triggers.flatMap(
      ({ function: name, enabled, url }) => (name === fn.name && enabled && splitUrl(url ?? "")?.path) || [],
    )[0];
  const hasDisabledRoute = (fn: FunctionSummary): boolean =>
    triggers.some(({ function: name, enabled, url }) => name === fn.name && !enabled && splitUrl(url ?? ""));
  const rows = functions.filter((fn) =>
    [fn.name, fn.description, fn.language, routeOf(fn)].join(" ").toLowerCase().includes(filter),
  );
  if (rows.length === 0) return <Empty icon="search" title={t.functions.noMatch} text={t.functions.noMatchText} />;
  return (
    <Table
      rows={rows}
      id={(fn) => fn.name}
      columns={[
        {
          title: t.common.name,
          kind: "name",
          cell: (fn) => (
            <>
              <a class="row-link" href={href("functions", fn.name)}>
                {fn.name}
              </a>
              {fn.description && <small class="clipped">{fn.description}</small>}
            </>
          ),
        },
        { title: t.common.language, cell: (fn) => <LanguageName language={fn.language} /> },
        {
          title: t.settings.route,
          cell: (fn) => (
            <span class="inline">
              {routeOf(fn) ? (
                <code class="clipped">{routeOf(fn)}</code>
              ) : hasDisabledRoute(fn) ? (
                <Badge tone="warn">{t.functions.routeOff}</Badge>
              ) : (
                <Nothing />
              )}
              {fn.public && <Badge tone="plain">{t.functions.public}</Badge>}
            </span>
          ),
        },
        { title: t.common.status, cell: (fn) => <Status status={fn.status} /> },
        {
          title: t.functions.expires,
          cell: (fn) => (fn.expires_at ? <Countdown until={fn.expires_at} /> : <Nothing />),
        },
        { title: t.functions.updated, cell: (fn) => <Relative time={fn.updated_at} /> },
      ]}
    />
  );
}
