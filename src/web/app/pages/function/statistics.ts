// Calls, cut into equal slices of time and summed up.

import type { Invocation } from "../../api/types";

const [MINUTE, HOUR] = [60_000, 3_600_000];

export const PERIODS = {
  quarter: { step: MINUTE / 2, steps: 30 },
  hour: { step: 2 * MINUTE, steps: 30 },
  day: { step: HOUR, steps: 24 },
  week: { step: 6 * HOUR, steps: 28 },
  all: { step: 24 * HOUR, steps: 30 },
};

export type Period = keyof typeof PERIODS;

export interface Summary {
  calls: number;
  errors: number;
  median: number;
  p95: number;
}

export interface Slice extends Summary {
  start: number;
}

const times = (calls: Invocation[]): number[] => calls.map((call) => Date.parse(call.started_at));

/** The shortest that holds them all. */
export function periodFor(calls: Invocation[]): Period {
  const age = Date.now() - Math.min(...times(calls));
  const holds = (period: Period): boolean => PERIODS[period].step * (PERIODS[period].steps - 1) >= age;
  return (Object.keys(PERIODS) as Period[]).find(holds) ?? "all";
}

export function summarize(calls: Invocation[]): Summary {
  const sorted = calls.map((call) => call.duration_ms).sort((a, b) => a - b);
  const rank = (part: number): number => sorted[Math.ceil(sorted.length * part) - 1] ?? 0;
  const errors = calls.filter((call) => call.failed).length;
  return { calls: calls.length, errors, median: rank(0.5), p95: rank(0.95) };
}

export function slice(calls: Invocation[], period: Period): Slice[] {
  const { step: unit, steps } = PERIODS[period];
  const started = times(calls);
  // The server's clock may be ahead of the viewer's.
  const end = Math.max(Date.now(), ...started);
  const step =
    period === "all" ? unit * Math.max(1, Math.ceil((end - Math.min(...started)) / unit / (steps - 1))) : unit;
  // Slices begin at round times of the viewer's day.
  const local = end - new Date(end).getTimezoneOffset() * MINUTE;
  const first = end - (local % step) - step * (steps - 1);
  return Array.from({ length: steps }, (_, index) => {
    const within = calls.filter((_, at) => Math.floor(((started[at] ?? 0) - first) / step) === index);
    return { start: first + index * step, ...summarize(within) };
  });
}
