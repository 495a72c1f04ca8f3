// Making a function from a template or a zip.

import { strToU8 } from "fflate";
import type { Template } from "../lib/templates";
import { pack } from "../lib/zip";
import { api } from ".";
import { ifSmall, type Progress, uploadAndBuild } from "./archives";
import { ApiError, hasCode, json, upload } from "./http";
import type { Language } from "./types";

/** A new handler answers a browser's address bar and a JSON body alike. An application takes every method. */
const HANDLER_METHODS = ["GET", "POST"];
/** What the console API gives a function, where /v1 would give less. */
const TIMEOUT_SECONDS = 60;
const FUNCTIONS = "console/api/functions";

export async function createFromTemplate(
  fields: { name: string; language: Language; ttl: string; public: boolean },
  { files, isApp, concurrency, timeout }: Template,
): Promise<void> {
  if (isApp) {
    const zip = pack(Object.entries(files).map(([name, text]) => [name, strToU8(text)]));
    const archive = new File([zip], `${fields.name}.zip`);
    await upload("POST", FUNCTIONS, { ...fields, public: `${fields.public}`, handler_style: "app", archive });
  } else {
    await json("POST", FUNCTIONS, { ...fields, code: Object.values(files)[0], methods: HANDLER_METHODS, concurrency });
  }
  if (!timeout) return;
  // Apart, so that a server which allows less still makes the function, with its usual timeout.
  await api
    .changeFunction(fields, { timeout })
    .catch((error) => hasCode(error, "invalid_input") || Promise.reject(error));
}

interface ArchiveFields {
  name: string;
  language: Language;
  entrypoint: string;
  /** Without one, it is an application if the code makes that plain. */
  handler_style?: string;
}

export async function createFromArchive(fields: ArchiveFields, zip: File, onProgress: Progress): Promise<void> {
  const { name, language, entrypoint } = fields;
  if (await ifSmall(zip, () => upload("POST", FUNCTIONS, { ...fields, archive: zip }, { onProgress }))) {
    return addRoute(name);
  }
  const handler_style = fields.handler_style ?? "fission";
  await json("POST", "v1/functions", {
    name,
    entrypoint,
    runtime: language,
    handler_style,
    timeout_sec: TIMEOUT_SECONDS,
  });
  try {
    await uploadAndBuild({ name }, zip, { entrypoint }, onProgress).catch((error: unknown) => {
      // Left to itself, /v1 would give a handler the `event` style.
      if (fields.handler_style || !namesApplication(error)) throw error;
      return uploadAndBuild({ name }, zip, { entrypoint, handler_style: "app" }, onProgress);
    });
    await addRoute(name);
  } catch (error) {
    // As with a small zip, a failure leaves no function behind.
    if (!hasCode(error, "superseded")) await api.deleteFunction({ name }).catch(() => undefined);
    throw error;
  }
}

/** Whether an upload was refused for having an application, and no handler. */
const namesApplication = (error: unknown): boolean =>
  error instanceof ApiError && error.code === "invalid_input" && error.message.includes("handler_style to app");

/** Only once the code is there is its style known, and with it the methods. */
async function addRoute(name: string): Promise<void> {
  const { handler_style, url } = await api.function(name);
  if (handler_style !== "app") await api.changeFunction({ name }, { methods: HANDLER_METHODS });
  else if (!url) await api.changeFunction({ name }, { route: `/${name}` });
}
