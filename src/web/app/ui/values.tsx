// How statuses, languages, times and users' text are shown.

import type { ComponentChildren } from "preact";
import type { FunctionStatus, Invocation, Language } from "../api/types";
import { countdown, dateTime, relative } from "../lib/format";
import { useNow } from "../lib/hooks";
import { LANGUAGES } from "../lib/languages";
import { t } from "../text";
import { Icon } from "./icon";

type Tone = "good" | "warn" | "bad" | "plain";

/** More would make the page slow. */
const MAX_CHARACTERS = 200_000;
const SOON_MS = 10 * 60_000;

export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }) {
  return <span class={`badge ${tone}`}>{children}</span>;
}

/** `failed` is the server's verdict, for a call in history. */
export function HttpStatus({ status, failed = status >= 500 }: { status: number; failed?: boolean }) {
  return <Badge tone={failed ? "bad" : status >= 400 ? "warn" : "good"}>{status}</Badge>;
}

/** A running call has a status only once its answer has begun. */
export function CallStatus({ call: { status, failed, running } }: { call: Invocation }) {
  return (
    <span class="inline">
      {status > 0 && <HttpStatus status={status} failed={failed} />}
      {running && <Badge tone="warn">{t.phases.Running}</Badge>}
    </span>
  );
}

export function Status({ status }: { status: FunctionStatus }) {
  const tones = { active: "good", building: "warn", failed: "bad", pending: "plain" } as const;
  return <Badge tone={tones[status]}>{t.statuses[status]}</Badge>;
}

export function LanguageIcon({ language }: { language: Language }) {
  return (
    <span class={`language-icon ${language}`} aria-hidden="true">
      {LANGUAGES[language].extensions[0]}
    </span>
  );
}

export function LanguageName({ language }: { language: Language | null }) {
  if (!language) return <Nothing />;
  return <span class={`language ${language}`}>{LANGUAGES[language].title}</span>;
}

export const Nothing = () => <span class="muted">—</span>;

export function Relative({ time }: { time: string }) {
  return (
    <time dateTime={time} title={dateTime(time)}>
      {relative(Date.parse(time) - useNow())}
    </time>
  );
}

export function Countdown({ until }: { until: string }) {
  const left = Date.parse(until) - useNow();
  return (
    <time
      class={left < SOON_MS ? "countdown soon" : "countdown"}
      dateTime={until}
      title={t.settings.expiresAt(dateTime(until))}
    >
      <Icon name="clock" />
      {left > 0 ? countdown(left) : t.functions.expired}
    </time>
  );
}

/** Logs, bodies and traces. Of one that is `growing`, it is the end that stays in view. */
export function Output({ text, empty, growing }: { text: string; empty?: string; growing?: boolean }) {
  if (!text) return <p class="muted">{empty}</p>;
  const shown = <pre class="output">{growing ? text.slice(-MAX_CHARACTERS) : text.slice(0, MAX_CHARACTERS)}</pre>;
  return (
    <>
      {growing ? <div class="growing">{shown}</div> : shown}
      {text.length > MAX_CHARACTERS && <p class="muted">{growing ? t.common.onlyEnd : t.common.cut}</p>}
    </>
  );
}

export function Facts({ facts }: { facts: Record<string, ComponentChildren> }) {
  return (
    <dl class="facts">
      {Object.entries(facts).map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value ?? <Nothing />}</dd>
        </div>
      ))}
    </dl>
  );
}
