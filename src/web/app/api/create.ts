// Making a function from a template or a zip.

import { strToU8 } from "fflate";
import type { Template } from "../lib/templates";
import { pack } from "../lib/zip";
import { api, functionPath } from ".";
import { ifSmall, type Progress, uploadAndBuild } from "./archives";
import { hasCode, json, sendOnLeaving, upload } from "./http";
import type { Language } from "./types";

/** A new handler answers a browser's address bar and a JSON body alike. An application takes every method. */
const HANDLER_METHODS = ["GET", "POST"];
/** What the console API gives a function, where /v1 would give less. */
const TIMEOUT_SECONDS = 60;
const FUNCTIONS = "console/api/functions";

export async function createFromTemplate(
  fields: { name: string; language: Language; ttl: string; public: boolean },
  { files, isApp, entrypoint, concurrency, timeout }: Template,
): Promise<void> {
  if (isApp) {
    const zip = pack(Object.entries(files).map(([name, text]) => [name, strToU8(text)]));
    const archive = new File([zip], `${fields.name}.zip`);
    await upload("POST", FUNCTIONS, { ...fields, public: `${fields.public}`, handler_style: "app", archive });
  } else {
    await json("POST", FUNCTIONS, {
      ...fields,
      code: Object.values(files)[0],
      methods: HANDLER_METHODS,
      entrypoint,
      concurrency,
    });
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
  const { language, ...shared } = fields;
  const { name, entrypoint } = fields;
  if (await ifSmall(zip, () => upload("POST", FUNCTIONS, { ...fields, archive: zip }, { onProgress }))) {
    return finish(fields);
  }
  await json("POST", "v1/functions", { ...shared, runtime: language, timeout_sec: TIMEOUT_SECONDS });
  const abandon = (): void => sendOnLeaving("DELETE", functionPath(name));
  addEventListener("pagehide", abandon);
  try {
    await uploadAndBuild({ name }, zip, { entrypoint }, onProgress);
    await finish(fields);
  } catch (error) {
    // As with a small zip, a failure leaves no function behind.
    if (!hasCode(error, "superseded")) await api.deleteFunction({ name }).catch(() => undefined);
    throw error;
  } finally {
    removeEventListener("pagehide", abandon);
  }
}

/** Only once the code is there is its style known, and with it the route's methods. */
async function finish({ name, handler_style = "fission" }: ArchiveFields): Promise<void> {
  const fn = await api.function(name);
  if (fn.handler_style !== "app") {
    // Left to itself, /v1 gives a handler the `event` style.
    await api.changeFunction({ name }, { methods: HANDLER_METHODS, handler_style, check: false });
  } else if (!fn.url) {
    await api.changeFunction({ name }, { route: `/${name}` });
  }
}
