// The settings as they are typed, and what of them is sent.

import { type FunctionDetail, METHODS } from "../../api/types";
import { named, type Pair } from "../../lib/pairs";
import { t } from "../../text";

/** The API takes numbers as text too. */
export function formOf(fn: FunctionDetail) {
  return {
    description: fn.description,
    route: fn.route,
    methods: METHODS.filter((method) => fn.methods.includes(method)),
    public: fn.public,
    entrypoint: fn.entrypoint,
    handler_style: fn.handler_style,
    packaging: fn.packaging,
    timeout: `${fn.timeout}`,
    memory_mb: `${fn.memory_mb}`,
    concurrency: `${fn.concurrency}`,
    on_failure: fn.on_failure,
    env_vars: Object.entries(fn.env_vars).map(([name, value]): Pair => [name, value ?? ""]),
    /** `null` removes it. */
    ttl: "" as string | null,
  };
}

export type Form = ReturnType<typeof formOf>;

/** The fields that the user changed: as they were shown, and as they are typed. */
export interface Draft {
  from: Partial<Form>;
  to: Partial<Form>;
}

export const NO_DRAFT: Draft = { from: {}, to: {} };

const same = (a: unknown, b: unknown): boolean => JSON.stringify(a) === JSON.stringify(b);

export function withField<K extends keyof Form>(draft: Draft, saved: Form, key: K, value: Form[K]): Draft {
  const [from, to] = [
    { [key]: saved[key], ...draft.from },
    { ...draft.to, [key]: value },
  ];
  if (same(from[key], value)) {
    delete from[key];
    delete to[key];
  }
  return { from, to };
}

/** What was typed into `draft` while `sent` was being saved. */
export function remaining(draft: Draft, sent: Draft): Draft {
  const keys = (Object.keys(draft.to) as (keyof Form)[]).filter((key) => !same(draft.to[key], sent.to[key]));
  const pick = (fields: Partial<Form>): Partial<Form> => Object.fromEntries(keys.map((key) => [key, fields[key]]));
  // The lifetime's field starts blank, whatever was saved.
  return { from: pick({ ...draft.from, ...sent.to, ttl: "" }), to: pick(draft.to) };
}

/** Only what the user changed, down to each variable, so that what someone else has changed meanwhile stays. */
export function requestOf(draft: Draft): object {
  const { env_vars, ...fields } = draft.to;
  if (fields.methods?.length === 0) throw new Error(t.settings.needsMethod);
  if (!env_vars) return fields;
  if (env_vars.some(([name, value]) => value && !name.trim())) throw new Error(t.settings.unnamed);
  const pairs = named(env_vars);
  const twice = pairs.find(([name], index) => pairs.findIndex(([other]) => other === name) < index);
  if (twice) throw new Error(t.settings.twice(twice[0]));
  return { ...fields, env_vars: Object.fromEntries(changedVariables(draft)) };
}

/** `null` removes one. */
function changedVariables({ from, to }: Draft): [string, string | null][] {
  const [before, after] = [new Map(from.env_vars), new Map(named(to.env_vars ?? []))];
  const names = [...new Set([...before.keys(), ...after.keys()])];
  return names.filter((name) => before.get(name) !== after.get(name)).map((name) => [name, after.get(name) ?? null]);
}

/** The labels of the changed fields and variables that someone else has changed in another way. */
export function conflictsOf(draft: Draft, latest: Form): string[] {
  const { env_vars, ...fields } = draft.to;
  const labels = {
    ...t.settings,
    handler_style: t.settings.style,
    memory_mb: t.settings.memory,
    on_failure: t.settings.onFailure,
  };
  const keys = (Object.keys(fields) as (keyof typeof fields)[]).filter(
    (key) => !same(latest[key], draft.from[key]) && !same(latest[key], fields[key]),
  );
  const [before, now] = [new Map(draft.from.env_vars), new Map(latest.env_vars)];
  const variables = changedVariables(draft).filter(
    ([name, value]) => now.get(name) !== before.get(name) && (now.get(name) ?? null) !== value,
  );
  return [...keys.map((key) => labels[key]), ...variables.map(([name]) => name)];
}
