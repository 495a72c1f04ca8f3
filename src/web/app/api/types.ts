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

export interface AuditEntry {
  id: string;
  at: string;
  actor: string;
  address: string | null;
  action: "create" | "update" | "delete";
  object: "function" | "version" | "route" | "schedule" | "job" | "tenant";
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
  env_vars: Record<string, string>;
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
  build_log: string;
  created_at: string;
}

export interface Invocation {
  id: string;
  started_at: string;
  duration_ms: number;
  /** 0 until a running call begins its answer. */
  status: number;
  /** `worker` is no call, and is only among the logs. */
  source: "invoke" | "http" | "cron" | "job" | "worker";
  version: string | null;
  cold_start: boolean;
  running: boolean;
  failed: boolean;
  error: string | null;
  logs?: string;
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
  enabled: boolean;
}

export interface Schedule extends ScheduleFields {
  next_runs: string[];
  last_run: { started_at: string; status: number; invocation_id: string } | null;
}

export interface Job {
  name: string;
  function: string;
  phase: "Pending" | "Running" | "Succeeded" | "Failed";
  retries: number;
  attempts: number;
  error: string | null;
  invocation_id: string | null;
  created_at: string;
  started_at: string | null;
  finished_at: string | null;
}

export interface LintResult {
  file: string;
  ok: boolean;
  output?: string;
  line?: number;
}
