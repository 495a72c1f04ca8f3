// The endpoints of the console API and of /v1 that take or give JSON.

import { sleep } from "../lib/browser";
import { exactMember } from "../lib/json";
import { hasCode, json, send } from "./http";
import type {
  Account,
  AuditEntry,
  FunctionDetail,
  FunctionSummary,
  Invocation,
  Invoked,
  Job,
  Quotas,
  Schedule,
  ScheduleFields,
  ServerStatus,
  SourceFile,
  Trigger,
  UsageReport,
  Version,
} from "./types";

/** The longest list that the server gives. */
export const LIST_LIMIT = 1000;

/** A function, as it was when it was read. */
export type FunctionRef = Pick<FunctionDetail, "name" | "etag">;

export const functionPath = (name: string): string => `console/api/functions/${name}`;
const schedulePath = (name: string): string => `console/api/timetriggers/${name}`;
const sourcePath = (name: string, version: string | null, format: string): string =>
  `${functionPath(name)}/source?${new URLSearchParams(version ? { format, version } : { format })}`;

export const api = {
  status: () => json<ServerStatus>("GET", "status"),
  checkToken: (token: string, env: string) =>
    json<{ email: string; namespace: string }>("POST", "console/api/auth", { token, env }),
  quotas: () => json<Quotas>("GET", "console/api/quota"),
  account: () => json<Account>("GET", "v1/account"),
  usage: (from: number, to: number, by: "day" | "function") =>
    json<UsageReport>("GET", `v1/usage?from=${new Date(from).toISOString()}&to=${new Date(to).toISOString()}&by=${by}`),
  audit: () => json<AuditEntry[]>("GET", `v1/audit?limit=${LIST_LIMIT}`),

  functions: () => json<FunctionSummary[]>("GET", "v1/functions"),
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

  invocations: (name: string) => json<Invocation[]>("GET", `${functionPath(name)}/invocations?limit=${LIST_LIMIT}`),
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
  schedule: (name: string) => json<Schedule>("GET", schedulePath(name)),
  createSchedule: (fields: ScheduleFields) => json("POST", "console/api/timetriggers", fields),
  changeSchedule: (name: string, changes: Partial<ScheduleFields>) => json("PUT", schedulePath(name), changes),
  runSchedule: (name: string) => json<Invoked>("POST", `${schedulePath(name)}/run`),
  deleteSchedule: (name: string) => send("DELETE", schedulePath(name)),

  jobs: () => json<Job[]>("GET", `v1/jobs?limit=${LIST_LIMIT}`),
  /** The whole result, which a list leaves out if it is large. */
  jobResult: async (name: string) => exactMember(await (await send("GET", `v1/jobs/${name}`)).text(), "result"),
  /** `event` is valid JSON text. It goes in as it is, since parsing would round its long numbers. */
  createJob: (name: string, event: string, retries: number) =>
    send("POST", "v1/jobs", `{"function":${JSON.stringify(name)},"retries":${retries},"event":${event}}`),
  deleteJob: (name: string) => send("DELETE", `v1/jobs/${name}`),
};
