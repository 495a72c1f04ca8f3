// The server's refusals and lint's results, in the reader's language and with the forms' own labels.

import { locale, t } from "../text";
import { ApiError } from "./http";
import type { LintResult } from "./types";

export interface Explanation {
  sentence: string;
  /** The server's English, where the sentence stands in for it. */
  original?: string;
}

/** By the word that the API's sentences use. */
const fields = (): Record<string, { label: string; rule?: string }> => ({
  name: { label: t.common.name, rule: t.common.nameHint },
  description: { label: t.settings.description },
  ttl: { label: t.settings.ttl, rule: t.refusals.rules.ttl },
  route: { label: t.settings.route, rule: t.settings.routeHint },
  entrypoint: { label: t.settings.entrypoint, rule: t.refusals.rules.entrypoint },
  handler_style: { label: t.settings.style },
  packaging: { label: t.settings.packaging },
  timeout: { label: t.settings.timeout },
  timeout_sec: { label: t.settings.timeout },
  memory_mb: { label: t.settings.memory },
  concurrency: { label: t.settings.concurrency },
  on_failure: { label: t.settings.onFailure },
  env_vars: { label: t.settings.variables, rule: t.refusals.rules.variables },
  secrets: { label: t.secrets.title, rule: t.refusals.rules.variables },
  message: { label: t.versions.message },
  percent: { label: t.candidate.percent },
  cron: { label: t.schedules.cron, rule: t.schedules.cronHint },
  subpath: { label: t.request.path },
  retries: { label: t.jobs.retries },
  delay: { label: t.jobs.delay, rule: t.jobs.delayHint },
  run_at: { label: t.jobs.time },
});

/** A sentence about a field begins with it: `ttl: the ttl "soon" must…`, or `memory_mb must…`. */
function aboutField(message: string): { label: string; rule?: string; rest: string } | undefined {
  const [, word = "", rest = ""] = message.match(/^(?:the )?(\w+):? (?:the \1 )?(.*)$/s) ?? [];
  const field = new Map(Object.entries(fields())).get(word);
  return field && { ...field, rest };
}

function aboutQuota(message: string): string | undefined {
  const [, resource, limit = ""] = message.match(/^the quota (.+) is used up: its limit is ([^,]+)/) ?? [];
  const names: Record<string, string> = {
    ...t.quotas.names,
    "stored bytes": t.quotas.names.stored_bytes,
    keys: t.keys.title,
  };
  const name = resource && names[resource];
  return name ? t.refusals.quota(name, limit) : undefined;
}

/** What the sentence says that a code does not: a field and its range, a limit, or a name. */
function translated({ code, message }: ApiError): string {
  const field = aboutField(message);
  const [, least, most] = message.match(/must be from (\d+) to (\d+)/) ?? [];
  const limit = message.match(/over the limit of (\d+ \w+)/)?.[1];
  const name = message.match(/"([^"]+)" (?:not found|already exists)/)?.[1];
  if (field && code === "invalid_input") {
    const rule = least && most ? t.refusals.range(least, most) : field.rule;
    return `${t.refusals.field(field.label)} ${rule ?? ""}`.trim();
  }
  if (limit) return t.refusals.limit(limit);
  if (name) return code === "not_found" ? t.refusals.missing(name) : t.refusals.taken(name);
  const advice: Record<string, string> = t.refusals.advice;
  return advice[code] ?? "";
}

export function explain(error: unknown): Explanation {
  // The console's own errors are in the reader's language already.
  if (!(error instanceof ApiError)) return { sentence: error instanceof Error ? error.message : String(error) };
  const { code, message } = error;
  if (code === "network") return { sentence: t.common.checkConnection };
  if (code === "superseded") return { sentence: message };
  // After its first words, which the title repeats, it quotes the compiler or the function.
  if (code === "build_failed" || code === "load_failed") {
    return { sentence: message.replace(/^(the build failed|the new code does not load): /, "") };
  }
  const quota = aboutQuota(message);
  if (quota) return { sentence: quota };
  if (locale.value !== "en") return { sentence: translated(error), original: message };
  const field = code === "invalid_input" && aboutField(message);
  return { sentence: field ? `${field.label}: ${field.rest}` : message };
}

/** Of `SyntaxError: message (main.py, line 7)`, without its place. The message is the parser's. */
export const syntaxError = ({ file, line, output = "" }: LintResult): string =>
  output.replace(` (${file}, line ${line})`, "").replace(/^SyntaxError/, t.lint.syntaxError);

/** A result that is not `ok`. */
export function explainLint(result: LintResult): Explanation {
  const { file, line, output = "" } = result;
  if (line) return { sentence: t.lint.at(syntaxError(result), file, line) };
  if (locale.value === "en") return { sentence: output };
  if (file.includes("*")) return { sentence: t.lint.noFiles(file), original: output };
  const isUnchecked = output.startsWith(`${file} could not be checked`);
  return { sentence: isUnchecked ? t.lint.unchecked(file) : t.lint.noEntry(file), original: output };
}
