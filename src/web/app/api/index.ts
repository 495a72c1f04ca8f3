// The endpoints of the console API and of /v1 that take or give JSON.

import { sleep } from "../lib/browser";
import { parseExcept, stringifyExcept } from "../lib/json";
import { hasCode, json, send } from "./http";
import type {
  Account,
  Attempt,
  AuditEntry,
  FunctionDetail,
  FunctionSummary,
  Invocation,
  Invoked,
  Job,
  Key,
  NewKey,
  Quotas,
  Schedule,
  ScheduleFields,
  Scope,
  ServerStatus,
  SourceFile,
  Trigger,
  UsageReport,
  Version,
  WholeJob,
} from "./types";

/** The longest list that the server gives. */
export const LIST_LIMIT = 1000;

/** A function, as it was when it was read. */
export type FunctionRef = Pick<FunctionDetail, "name" | "etag">;

export const functionPath = (name: string): string => `console/api/functions/${name}`;
const schedulePath = (name: string): string => `console/api/timetriggers/${name}`;
const sourcePath = (name: string, version: string | null, format: string): string =>
  `${functionPath(name)}/source?${new URLSearchParams(version ? { format, version } : { format })}`;

/** The query of the longest list. A filter that is empty is left out. */
const listQuery = (filters: Record<string, string>): URLSearchParams =>
  new URLSearchParams(Object.entries({ limit: `${LIST_LIMIT}`, ...filters }).filter(([, value]) => value));
const text = async (path: string): Promise<string> => (await send("GET", path)).text();

export const api = {
  status: () => json<ServerStatus>("GET", "status"),
  checkToken: (token: string, env: string) =>
    json<{ email: string; namespace: string }>("POST", "console/api/auth", { token, env }),
  quotas: () => json<Quotas>("GET", "console/api/quota"),
  account: () => json<Account>("GET", "v1/account"),
  usage: (from: number, to: number, by: "day" | "function") =>
    json<UsageReport>("GET", `v1/usage?from=${new Date(from).toISOString()}&to=${new Date(to).toISOString()}&by=${by}`),
  audit: () => json<AuditEntry[]>("GET", `v1/audit?limit=${LIST_LIMIT}`),

  keys: () => json<Key[]>("GET", "v1/keys"),
  createKey: (fields: { name: string; scopes: Scope[]; functions?: string[]; ttl?: string }) =>
    json<NewKey>("POST", "v1/keys", fields),
  revokeKey: (name: string) => send("DELETE", `v1/keys/${name}`),

  functions: () => json<FunctionSummary[]>("GET", "v1/functions"),
  functionNames: async (): Promise<string[]> => (await api.functions()).map(({ name }) => name),
  async function(name: string): Promise<FunctionDetail> {
    const [answer, { status, message }] = await Promise.all([
      send("GET", functionPath(name)),
      json<FunctionSummary>("GET", `v1/functions/${name}`),
    ]);
    // A proxy that compresses the answer marks the tag as weak, and a weak tag never matches.
    const etag = answer.headers.get("ETag")?.replace(/^W\//, "");
    return { ...(await answer.json()), status, message, etag };
  },
  changeFunction: ({ name, etag }: FunctionRef, changes: object) => json("PATCH", functionPath(name), changes, etag),
  /** `null` removes it. */
  setSecret: (name: string, secret: string, value: string | null) =>
    json("PATCH", functionPath(name), { secrets: { [secret]: value } }),
  replaceCode: ({ name, etag }: FunctionRef, code: string, check: boolean) =>
    json("PUT", `${functionPath(name)}/code`, { code, check }, etag),
  deleteFunction: ({ name, etag }: FunctionRef) => send("DELETE", functionPath(name), undefined, etag),

  files: (name: string, version: string | null) => json<SourceFile[]>("GET", sourcePath(name, version, "json")),
  zip: async (name: string, version: string | null) => (await send("GET", sourcePath(name, version, "zip"))).blob(),
  image: async (name: string, version: string) =>
    (await send("GET", `${functionPath(name)}/image?version=${version}`)).blob(),
  versions: (name: string) => json<Version[]>("GET", `${functionPath(name)}/versions`),
  version: (name: string, version: string) => json<Version>("GET", `${functionPath(name)}/versions/${version}`),
  runningBuild: (name: string) => json<{ log: string }>("GET", `${functionPath(name)}/build`),
  activate: ({ name, etag }: FunctionRef, version: string, check: boolean) =>
    send("POST", `${functionPath(name)}/versions/${version}/activate?check=${check}`, undefined, etag),
  setCandidate: ({ name, etag }: FunctionRef, fields: { version: string; percent: number; check: boolean }) =>
    json("PUT", `${functionPath(name)}/candidate`, fields, etag),
  removeCandidate: ({ name, etag }: FunctionRef) => send("DELETE", `${functionPath(name)}/candidate`, undefined, etag),

  invocations: (name: string, filters: { status?: string; source?: string; version?: string } = {}) =>
    json<Invocation[]>("GET", `${functionPath(name)}/invocations?${listQuery(filters)}`),
  workerOutput: (name: string) => json<Invocation[]>("GET", `${functionPath(name)}/logs?source=worker`),
  /** History is written asynchronously, so another replica may need a moment to know of it. */
  async invocation(name: string, id: string): Promise<Invocation> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await json("GET", `${functionPath(name)}/invocations/${id}`);
      } catch (error) {
        if (attempt === 4 || !hasCode(error, "not_found")) throw error;
        await sleep(attempt * 200);
      }
    }
  },

  triggers: () => json<Trigger[]>("GET", "v1/triggers"),
  httpTriggers: async (name: string) =>
    (await json<Trigger[]>("GET", `v1/functions/${name}/triggers`)).filter(({ type }) => type === "http"),
  enableTrigger: (name: string, enabled: boolean) => json("PATCH", `v1/triggers/${name}`, { enabled }),
  schedule: async (name: string) => parseExcept<Schedule>(await text(schedulePath(name)), "event"),
  createSchedule: (fields: ScheduleFields) =>
    send("POST", "console/api/timetriggers", stringifyExcept(fields, "event")),
  changeSchedule: (name: string, changes: Partial<ScheduleFields>) =>
    send("PUT", schedulePath(name), stringifyExcept(changes, "event")),
  runSchedule: (name: string) => json<Invoked>("POST", `${schedulePath(name)}/run`),
  deleteSchedule: (name: string) => send("DELETE", schedulePath(name)),

  jobs: (filters: { phase: string; function: string }) => json<Job[]>("GET", `v1/jobs?${listQuery(filters)}`),
  job: async (name: string) => parseExcept<WholeJob>(await text(`v1/jobs/${name}`), "event", "result"),
  jobAttempts: (name: string) => json<Attempt[]>("GET", `v1/jobs/${name}/logs`),
  /** `event` is JSON text. */
  createJob: (fields: { function: string; event?: string; retries: number; delay?: string; run_at?: string }) =>
    send("POST", "v1/jobs", stringifyExcept(fields, "event")),
  retryJob: (name: string) => send("POST", `v1/jobs/${name}/retry`),
  deleteJob: (name: string) => send("DELETE", `v1/jobs/${name}`),
};
