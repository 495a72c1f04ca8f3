// Uses the generated types in `api.d.ts`. Arguments: the server's URL, a token and a zip.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import createClient from "openapi-fetch";
import type { components, paths } from "./api.js";

const [baseUrl, token, archive] = process.argv.slice(2);
const client = createClient<paths>({ baseUrl, headers: { "X-Auth-Token": token } });
const zip = new File([readFileSync(archive)], "code.zip");

function data<T>(result: { data?: T; error?: unknown }): T {
  assert(result.data !== undefined, JSON.stringify(result.error));
  return result.data;
}

function asForm(body: object): FormData {
  const form = new FormData();
  for (const [name, value] of Object.entries(body)) form.append(name, value);
  return form;
}

async function call(route: string): Promise<string> {
  return data(await client.GET("/fn/{route}", { params: { path: { route } }, parseAs: "text" }));
}

async function consoleApi(): Promise<void> {
  const params = { path: { name: "hello" } };
  const code = "def main(): return 'created'";
  const body = { name: "hello", language: "python", code } as const;
  data(await client.POST("/console/api/functions", { body }));
  assert.equal(await call("hello"), "created");

  const form = { archive: zip, entrypoint: "handler.handle" };
  const upload = { params, body: form, bodySerializer: asForm };
  data(await client.PUT("/console/api/functions/{name}/archive", upload));
  assert.equal(await call("hello"), "uploaded");

  const timer = { name: "yearly", functionName: "hello", cron: "0 0 1 1 *" };
  data(await client.POST("/console/api/timetriggers", { body: timer }));
  const [listed] = data(await client.GET("/console/api/functions"));
  assert.equal(listed.metadata.name.toUpperCase(), "HELLO");
  const [scheduled] = data(await client.GET("/console/api/timetriggers"));
  assert.equal(scheduled.spec.functionref.name, "hello");

  assert(data(await client.DELETE("/console/api/functions/{name}", { params })).deleted);
  const { error } = await client.DELETE("/console/api/functions/{name}", { params });
  assert.equal(error?.code, "not_found" satisfies components["schemas"]["Code"]);
}

async function v1Api(): Promise<void> {
  const params = { path: { name: "second" } };
  const read = async () => data(await client.GET("/v1/functions/{name}", { params }));
  // @ts-expect-error The runtime is an enum.
  const refused = await client.POST("/v1/functions", { body: { name: "no", runtime: "cobol" } });
  assert.equal(refused.error?.code, "invalid_input");

  const body = { name: "second", runtime: "python3.11" } as const;
  const { id } = data(await client.POST("/v1/functions", { body }));
  const upload = { params, body: { code: zip }, bodySerializer: asForm };
  data(await client.POST("/v1/functions/{name}/upload", upload));
  while ((await read()).pending_version) await setTimeout(100);

  data(await client.POST("/v1/triggers", { body: { type: "http", function: "second" } }));
  const anyone = createClient<paths>({ baseUrl });
  const request = { params: { path: { id } }, body: { n: 1 }, parseAs: "text" } as const;
  assert.match(data(await anyone.POST("/invoke/{id}", request)), /uploaded/);

  assert.equal((await client.DELETE("/v1/functions/{name}", { params })).response.status, 204);
}

await consoleApi();
await v1Api();
