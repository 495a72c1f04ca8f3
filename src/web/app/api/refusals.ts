// The server's refusals, calls' errors and lint's results, in the reader's language and with the forms' own labels.

import { number, quotaAmount, size } from "../lib/format";
import { locale, t } from "../text";
import { ApiError } from "./http";
import type { CallError, LintResult } from "./types";

export interface Explanation {
  sentence: string;
  /** The server's English, where the sentence stands in for it. */
  original?: string;
}

/** By the API's names. */
const fields = (): Record<string, { label: string; rule?: string }> => ({
  name: { label: t.common.name, rule: t.common.nameHint },
  description: { label: t.settings.description },
  ttl: { label: t.settings.ttl, rule: t.refusals.rules.ttl },
  route: { label: t.settings.route, rule: t.settings.routeHint },
  entrypoint: { label: t.settings.entrypoint, rule: t.refusals.rules.entrypoint },
  handler_style: { label: t.settings.style },
  packaging: { label: t.settings.packaging },
  timeout: { label: t.settings.timeout },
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

/** In English the server's own sentence is shown, since it says more. */
const orOriginal = (sentence: string, original: string): Explanation =>
  locale.value === "en" ? { sentence: original } : { sentence, original };

function explainRefusal({ code, message, details: { field = "", quota = "", minimum, limit } }: ApiError): Explanation {
  const quotaNames: Record<string, string> = t.quotas.names;
  const advice: Record<string, string> = t.refusals.advice;
  const [input, quotaName] = [fields()[field], quotaNames[quota]];
  if (quotaName && limit !== undefined) {
    return { sentence: `${t.refusals.quota(quotaName, quotaAmount(quota, limit))} ${advice.quota_exceeded}` };
  }
  if (input && minimum !== undefined) {
    const range =
      limit === minimum ? t.refusals.only(number(minimum)) : t.refusals.range(number(minimum), number(Number(limit)));
    return { sentence: `${t.refusals.field(input.label)} ${range}` };
  }
  if (input && locale.value === "en") return { sentence: `${input.label}: ${message.replace(`${field}: `, "")}` };
  if (input) return { sentence: `${t.refusals.field(input.label)} ${input.rule ?? ""}`.trim(), original: message };
  if (code === "too_large" && limit !== undefined) return orOriginal(t.refusals.limit(size(Number(limit))), message);
  return orOriginal(advice[code] ?? "", message);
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
  return explainRefusal(error);
}

/** What the function itself threw stays as it is. */
export const explainCall = ({ error, cause }: CallError): Explanation =>
  cause ? orOriginal(t.causes[cause], error ?? "") : { sentence: error ?? "" };

/** Of `SyntaxError: message (main.py, line 7)`, without its place. The message is the parser's. */
export const syntaxError = ({ file, line, output = "" }: LintResult): string =>
  output.replace(` (${file}, line ${line})`, "").replace(/^SyntaxError/, t.lint.syntaxError);

/** A result that is not `ok`. */
export function explainLint(result: LintResult, entrypoint: string): Explanation {
  const { file, line, output = "" } = result;
  if (line) return { sentence: t.lint.at(syntaxError(result), file, line) };
  if (file === entrypoint) return orOriginal(t.lint.noEntry(file), output);
  return orOriginal(file.includes("*") ? t.lint.noFiles(file) : t.lint.unchecked(file), output);
}
