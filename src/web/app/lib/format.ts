// Numbers and times, in the viewer's language and time zone.

import { locale, t } from "../text";

export const TIME_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

const UNITS = [
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
] as const;

/** With the browser's region if it has one for this language, for its order of dates and its clock. */
const region = (): string =>
  navigator.languages.find((tag) => tag.startsWith(`${locale.value}-`))?.match(/^\w+-[A-Z]{2}\b/)?.[0] ?? locale.value;

export const number = (value: number, digits = 0): string =>
  value.toLocaleString(region(), { maximumFractionDigits: digits });

export function duration(ms: number): string {
  const [value, unit] = ms < 1000 ? [ms, t.units.ms] : [ms / 1000, t.units.second];
  return `${number(value, value < 10 ? 1 : 0)}\u00a0${unit}`;
}

export function size(bytes: number): string {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${number(bytes / 1024 ** power, 1)}\u00a0${t.units.bytes[power]}`;
}

const SUFFIXES: Record<string, number> = {
  m: 1e-3,
  k: 1e3,
  M: 1e6,
  G: 1e9,
  T: 1e12,
  Ki: 2 ** 10,
  Mi: 2 ** 20,
  Gi: 2 ** 30,
  Ti: 2 ** 40,
};

/** A count, or a Kubernetes quantity such as `500m` or `6Gi`. */
export const quantity = (amount: number | string): number =>
  Number.parseFloat(`${amount}`) * (SUFFIXES[`${amount}`.replace(/^[\d.]+/, "")] ?? 1);

export const quotaAmount = (quota: string, amount: number | string): string =>
  /(memory|bytes)$/.test(quota) ? size(quantity(amount)) : number(quantity(amount), 2);

export function dateTime(time: string | number): string {
  const date = new Date(time);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  const clock = { hour: "numeric", minute: "2-digit", second: "2-digit" } as const;
  return date.toLocaleString(region(), { year, month: "short", day: "numeric", ...clock });
}

export function axisTime(time: number, withDate: boolean): string {
  const date = withDate ? ({ month: "short", day: "numeric" } as const) : {};
  return new Date(time).toLocaleString(region(), { ...date, hour: "numeric", minute: "2-digit" });
}

export const utcDate = (time: number, parts: Intl.DateTimeFormatOptions): string =>
  new Date(time).toLocaleDateString(region(), { ...parts, timeZone: "UTC" });

/** "in 5 minutes", "2 hours ago". */
export function relative(ms: number): string {
  const seconds = ms / 1000;
  if (seconds > -10 && seconds < 1) return t.units.justNow;
  const [unit, length] = UNITS.find(([, length]) => Math.abs(seconds) >= length) ?? UNITS[3];
  return new Intl.RelativeTimeFormat(region()).format(Math.round(seconds / length), unit);
}

/** The two largest units: "2 d 3 h", "14 min 5 s". */
export function countdown(ms: number): string {
  let left = Math.max(0, Math.floor(ms / 1000));
  const parts: string[] = [];
  for (const [unit, length] of UNITS) {
    if (parts.length > 0 || left >= length || length === 1)
      parts.push(`${Math.floor(left / length)}\u00a0${t.units[unit]}`);
    left %= length;
  }
  return parts.slice(0, 2).join(" ");
}
