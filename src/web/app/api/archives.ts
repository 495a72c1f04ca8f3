// Linting and deploying zips. The console API takes small ones at once; the others go through /v1's upload.

import { strToU8 } from "fflate";
import { sleep } from "../lib/browser";
import { isOwnSource } from "../lib/languages";
import { pack, unpack } from "../lib/zip";
import { t } from "../text";
import { api, type FunctionRef, functionPath } from ".";
import { ApiError, hasCode, upload } from "./http";
import type { Language, LintResult } from "./types";

/** The console API's default limit, packed and unpacked. */
const CONSOLE_ARCHIVE_LIMIT = 100 * 1024;
/** How much of a larger zip's source is linted. */
const LINT_BUDGET = 20 * CONSOLE_ARCHIVE_LIMIT;
/** How the log of an upload ends if it was built, and failed the load check. */
const LOAD_FAILED = "the new code does not load: ";
/** How its last line begins if it was not built. */
const BUILD_FAILED = "the build failed: ";

export type Progress = (part: number) => void;

export interface Lint {
  results: LintResult[];
  /** False when only a part was checked, for its size. */
  complete: boolean;
  /** The one that was asked about, which is also the `file` of its result. */
  entrypoint: string;
}

async function lint(zip: Blob, fields: Record<string, string> = {}): Promise<LintResult[]> {
  const form = { ...fields, archive: new File([zip], "lint.zip") };
  return (await upload<{ results: LintResult[] }>("POST", "console/api/ai/lint-archive", form)).results;
}

/** In as many small zips as it takes. No file may be larger than one. */
async function lintFiles(files: Iterable<[string, Uint8Array]>): Promise<LintResult[]> {
  const batches: [string, Uint8Array][][] = [];
  let bytesLeft = -1;
  for (const file of files) {
    if (file[1].length > bytesLeft) {
      batches.push([]);
      bytesLeft = CONSOLE_ARCHIVE_LIMIT;
    }
    batches.at(-1)?.push(file);
    // An entry's two headers count too.
    bytesLeft -= file[1].length + 2 * file[0].length + 100;
  }
  const results: LintResult[] = [];
  for (const batch of batches) results.push(...(await lint(pack(batch))));
  return results;
}

/** The syntax errors in edited files. A linter that is unreachable finds none: it must not stop a deploy. */
export async function syntaxErrors(texts: Iterable<[string, string | null]>): Promise<LintResult[]> {
  const files = [...texts].flatMap(([name, text]): [string, Uint8Array][] => (text ? [[name, strToU8(text)]] : []));
  const results = await lintFiles(
    files.filter(([name, bytes]) => isOwnSource(name) && bytes.length <= CONSOLE_ARCHIVE_LIMIT),
  ).catch(() => []);
  return results.filter((result) => !result.ok);
}

export async function lintArchive(
  zip: File,
  fields: { language: Language; entrypoint: string; handler_style?: string },
): Promise<Lint> {
  const { entrypoint } = fields;
  const results = await ifSmall(zip, () => lint(zip, fields));
  if (results) return { results, complete: true, entrypoint };
  let budget = LINT_BUDGET;
  const files = await unpack(zip, (name, size, readable) => {
    const wanted = readable && isOwnSource(name) && size <= Math.min(CONSOLE_ARCHIVE_LIMIT, budget);
    if (wanted) budget -= size;
    return wanted;
  }).catch((error: Error) => Promise.reject(new ApiError(error.message, "invalid_archive")));
  return { results: await lintFiles(files), complete: false, entrypoint };
}

/** Ends once the new version serves. With `check`, it must load first. */
export async function deployArchive(
  fn: FunctionRef,
  zip: File,
  { check, ...rest }: { entrypoint: string; check: boolean; message?: string },
  onProgress?: Progress,
): Promise<void> {
  const fields = { ...rest, check: `${check}` };
  const put = () =>
    upload("PUT", `${functionPath(fn.name)}/archive`, { ...fields, archive: zip }, { etag: fn.etag, onProgress });
  if (!(await ifSmall(zip, put))) await uploadAndBuild(fn, zip, fields, onProgress);
}

/** `undefined` if the zip is too large for `request`, which only the server can tell for sure. */
export async function ifSmall<T>(zip: Blob, request: () => Promise<T>): Promise<T | undefined> {
  if (zip.size > CONSOLE_ARCHIVE_LIMIT) return undefined;
  return request().catch((error: unknown) => (hasCode(error, "too_large") ? undefined : Promise.reject(error)));
}

export async function uploadAndBuild(
  { name, etag }: FunctionRef,
  zip: File,
  fields: Record<string, string>,
  onProgress?: Progress,
): Promise<void> {
  const { version } = await upload<{ version: string }>(
    "POST",
    `v1/functions/${name}/upload`,
    { ...fields, code: zip },
    { etag, onProgress },
  );
  for (let pause = 50; ; pause = Math.min(pause * 1.5, 2000)) {
    await sleep(pause);
    const { status, active, build_log } = await api.version(name, version);
    if (status === "ready" && active) return;
    if (status === "ready") throw new ApiError(t.conflicts.superseded(version), "superseded");
    if (status === "failed") throw failureIn(build_log);
  }
}

function failureIn(log: string): ApiError {
  const at = log.lastIndexOf(LOAD_FAILED);
  if (at >= 0) return new ApiError(log.slice(at), "load_failed", log.slice(0, at).trim());
  const lastLine = log.trimEnd().split("\n").at(-1) ?? "";
  return new ApiError(lastLine.startsWith(BUILD_FAILED) ? lastLine : "", "build_failed", log);
}
