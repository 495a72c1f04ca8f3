// The parts of the API's answers that the console reads. docs/openapi.json has them whole.

export type Language = "python" | "nodejs" | "go" | "php" | "ruby";
export type FunctionStatus = "pending" | "building" | "active" | "failed";

export const METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];

export interface ServerStatus {
  version: string;
  demo_logins: boolean;
  languages: Language[];
}

/** Counts are numbers; CPU and memory are Kubernetes quantities. */
export type Quotas = Record<string, { used: number | string; limit: number | string }>;

/** What an error's body may have beside its code and its sentence. */
export interface ErrorDetails {
  field?: string;
  quota?: string;
  minimum?: number;
  /** Of the field, of the quota, or else in bytes. */
  limit?: number | string;
}

/** How a call or an attempt failed. There is no `cause` for the function's own exception. */
export interface CallError {
  error: string | null;
  cause?: "timeout" | "out_of_memory" | "process_ended" | "error_status";
}

export interface Account {
  suspension: { reason: string; since: string } | null;
}

export type UsageAmounts = Record<
  "calls" | "failures" | "call_seconds" | "gb_seconds" | "bytes_sent" | "build_seconds",
  number
>;

export interface UsageReport {
  from: string;
  to: string;
  total: UsageAmounts;
  rows: (UsageAmounts & { function?: string; start?: string })[];
}

export const SCOPES = ["read", "invoke", "deploy", "state"] as const;

export type Scope = (typeof SCOPES)[number];

export interface Key {
  name: string;
  scopes: Scope[];
  /** `null` for all of them. */
  functions: string[] | null;
  created_at: string;
  expires_at: string | null;
  last_used_at: string | null;
}

/** Only the answer that creates a key has the key itself. */
export interface NewKey extends Key {
  key: string;
}

export interface AuditEntry {
  id: string;
  at: string;
  actor: string;
  address: string | null;
  action: "create" | "update" | "delete";
  object: "function" | "version" | "route" | "schedule" | "job" | "key" | "tenant";
  name: string;
  fields: string[];
  confirmed: boolean;
}

export interface FunctionSummary {
  name: string;
  description: string;
  language: Language | null;
  public: boolean;
  status: FunctionStatus;
  message: string | null;
  updated_at: string;
  expires_at: string | null;
}

export interface FunctionDetail extends FunctionSummary {
  entrypoint: string;
  handler_style: string;
  packaging: "package" | "image";
  concurrency: number;
  /** What would help, while its calls keep waiting for one another. */
  advice: string | null;
  timeout: number;
  memory_mb: number;
  /** The values are `null` for a key that may only read. */
  env_vars: Record<string, string | null>;
  /** Their names. */
  secrets: string[];
  /** A function's name, or empty. */
  on_failure: string;
  /** Empty, as are `methods` and `url`, for a function with no route. */
  route: string;
  methods: string[];
  id: string;
  /** Empty until it has code. */
  package: string;
  version: string | null;
  source_type: "code" | "archive";
  archive_filename: string;
  url: string;
  /** Its own origin, if the server has a domain for functions. */
  host_url: string | null;
  /** Whether the route answers without a token, where `public` covers every way to call it. */
  public_route: boolean;
  /** The accepted upload that is still building. */
  pending_version: string | null;
  /** The version that runs beside the active one, and its share of the route's calls. */
  candidate: { version: string; percent: number } | null;
  /** From the answer's header. A change that sends it is refused if another came first. */
  etag?: string;
}

export interface SourceFile {
  name: string;
  size: number;
  binary: boolean;
  /** `null` for a file that is binary or too large to list. */
  content: string | null;
}

export interface Version {
  version: string;
  status: "building" | "ready" | "failed";
  active: boolean;
  entrypoint: string;
  image: string | null;
  size: number;
  message: string;
  build_log: string;
  created_at: string;
}

export const SOURCES = ["http", "invoke", "cron", "job"] as const;

/** Another function's call. A caller's id is unknown if its process had several calls, and named none. */
export interface CallLink {
  function: string;
  invocation_id: string | null;
}

export interface Invocation extends CallError {
  id: string;
  started_at: string;
  duration_ms: number;
  /** 0 until a running call begins its answer. */
  status: number;
  /** `worker` is no call, and is only among the logs. */
  source: (typeof SOURCES)[number] | "worker";
  version: string | null;
  cold_start: boolean;
  running: boolean;
  failed: boolean;
  logs?: string;
  caller?: CallLink;
  callees?: CallLink[];
}

export interface Invoked {
  id: string;
  status: number;
  response_raw: string;
  response_base64?: string;
  headers: Record<string, string>;
}

export interface Trigger {
  name: string;
  type: "http" | "cron";
  function: string;
  enabled: boolean;
  url?: string;
}

export interface ScheduleFields {
  name: string;
  function: string;
  cron: string;
  method: string;
  subpath: string;
  /** JSON text. `null` removes it. */
  event?: string | null;
  retries: number;
  enabled: boolean;
}

export interface Schedule extends ScheduleFields {
  next_runs: string[];
  last_run: { function: string; started_at: string; status: number; invocation_id: string } | null;
}

export const PHASES = ["Pending", "Running", "Succeeded", "Failed"] as const;

export interface Job {
  name: string;
  function: string;
  phase: (typeof PHASES)[number];
  retries: number;
  attempts: number;
  error: string | null;
  invocation_id: string | null;
  created_at: string;
  /** The function whose failure it reports, if `on_failure` started it. */
  failure_of: string | null;
  run_at: string | null;
  started_at: string | null;
  finished_at: string | null;
}

/** With its event and its result, as JSON text. A list leaves them out if they are large. */
export interface WholeJob extends Job {
  event?: string;
  result?: string;
}

export interface Attempt extends CallError {
  attempt: number;
  invocation_id: string;
  started_at: string;
  duration_ms: number;
  status: number;
  logs: string;
}

export interface LintResult {
  file: string;
  ok: boolean;
  output?: string;
  line?: number;
}
