// One function: its heading and its tabs.

import { api } from "../../api";
import { hasCode } from "../../api/http";
import type { FunctionDetail, Trigger } from "../../api/types";
import { BUSY_POLL_MS, POLL_MS, pollWithin, useLoad } from "../../lib/hooks";
import { href } from "../../lib/router";
import { t } from "../../text";
import { CopyButton } from "../../ui/button";
import { Empty, Explained, Loaded, Notice } from "../../ui/feedback";
import { Badge, Countdown, LanguageIcon, Status } from "../../ui/values";
import { Jobs } from "../jobs";
import { Schedules } from "../schedules";
import { Code } from "./code";
import { History } from "./history";
import { Settings } from "./settings";
import { Versions } from "./versions";

const TABS = ["code", "history", "versions", "schedules", "jobs", "settings"] as const;

/** Often during a build, and also just as its lifetime ends. */
function refreshMs(fn?: FunctionDetail): number {
  if (fn?.status === "building") return BUSY_POLL_MS;
  const left = fn?.expires_at ? Date.parse(fn.expires_at) - Date.now() : POLL_MS;
  return left < -POLL_MS ? POLL_MS : pollWithin([left]);
}

export function FunctionPage({ name, tab: wanted }: { name: string; tab?: string }) {
  const load = useLoad(() => api.function(name), [name], refreshMs);
  const triggers = useLoad(
    () => api.httpTriggers(name),
    [name],
    () => POLL_MS,
  );
  const reload = async (): Promise<void> => void (await Promise.all([load.reload(), triggers.reload()]));
  const isGone = hasCode(load.error, "not_found");
  const tab = TABS.find((known) => known === wanted) ?? "code";
  if (!load.data && isGone) {
    return (
      <div class="page">
        <Empty icon="search" title={t.functions.missing(name)} text={t.functions.missingText}>
          <a class="button" href={href("functions")}>
            {t.functions.all}
          </a>
        </Empty>
      </div>
    );
  }
  return (
    <div class={`page function ${tab}`}>
      {/* A function that has gone stays on the page, so that its unsaved edits can be copied. */}
      <Loaded load={isGone ? { ...load, error: undefined } : load}>
        {(fn) => (
          <>
            <Heading fn={fn} isGone={isGone} triggers={triggers.data ?? []} />
            <nav class="tabs" aria-label={fn.name}>
              {TABS.map((each) => (
                <a key={each} href={href("functions", name, each)} aria-current={each === tab ? "page" : undefined}>
                  {t.tabs[each]}
                </a>
              ))}
            </nav>
            {isGone && <Notice tone="bad">{`${t.functions.missing(name)}. ${t.functions.missingText}`}</Notice>}
            {fn.message && (
              <Notice tone="bad">
                <strong>{t.functions.uploadFailed}</strong>
                <Explained sentence={fn.message} />
              </Notice>
            )}
            {/* It stays, with its unsaved work, while another tab is shown. */}
            <Code fn={fn} reload={load.reload} shown={tab === "code"} />
            {tab === "history" && <History fn={fn} />}
            {tab === "versions" && <Versions fn={fn} reload={load.reload} />}
            {tab === "schedules" && <Schedules only={name} />}
            {tab === "jobs" && <Jobs only={name} />}
            {tab === "settings" && <Settings fn={fn} reload={reload} triggers={triggers.data ?? []} />}
          </>
        )}
      </Loaded>
    </div>
  );
}

function Heading({ fn, isGone, triggers }: { fn: FunctionDetail; isGone: boolean; triggers: Trigger[] }) {
  const isRouteOff = triggers.some(({ url, enabled }) => url === fn.url && !enabled);
  return (
    <header class="heading">
      {fn.language && <LanguageIcon language={fn.language} />}
      <div>
        <div class="inline">
          <h1>{fn.name}</h1>
          {isGone ? <Badge tone="bad">{t.functions.gone}</Badge> : <Status status={fn.status} />}
          {isRouteOff && <Badge tone="warn">{t.functions.routeOff}</Badge>}
          {fn.version && <Badge tone="plain">{t.versions.numbered(fn.version)}</Badge>}
          {fn.candidate && <Badge tone="warn">{t.candidate.heading(fn.candidate.version, fn.candidate.percent)}</Badge>}
          {fn.public && <Badge tone="plain">{t.functions.public}</Badge>}
          {fn.expires_at && <Countdown until={fn.expires_at} />}
        </div>
        <div class="address muted">
          {fn.url ? <code class="clipped">{fn.url}</code> : t.functions.noRoute}
          {fn.url && <CopyButton text={() => fn.url} label={t.functions.copyUrl} />}
          {fn.host_url && fn.public_route && (
            <a href={fn.host_url} target="_blank" rel="noreferrer">
              {t.functions.open}
            </a>
          )}
        </div>
      </div>
    </header>
  );
}
