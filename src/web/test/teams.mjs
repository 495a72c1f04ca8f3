// Keys, secrets, delayed and failed jobs, and history's filters. Arguments: the server, Chromium.

import assert from "node:assert/strict";
import { strToU8, zipSync } from "fflate";
import { actions, client, openConsole, runSteps } from "./browser.mjs";

const [server, chromium] = process.argv.slice(2);
const token = `web-${crypto.randomUUID()}`;
const request = client(server, token);
const invoke = async (event) => (await request("POST", "/v1/functions/worker/invoke", event)).response_raw;

const LONG_NUMBER = "9007199254740993";
const code = `import os
def main(event):
    if event.get("secret"):
        return os.environ.get("API_KEY", "unset")
    return event, event.get("status", 200)`;
for (const name of ["worker", "alert"])
  await request("POST", "/console/api/functions", { name, language: "python", code, env_vars: { MODE: "plain" } });

const opened = await openConsole(server, chromium);
const { page } = opened;
const { dialog, response, fill, press, see, row, section, tab, closeDialog, drop } = actions(page);
const open = (name, tab) => page.goto(`${server}/console/#/functions/${name}/${tab}`);
const gone = (locator) => locator.waitFor({ state: "detached" });

async function signIn(login) {
  await fill("Token or demo login", login);
  await press("Sign in");
  await see("Quotas");
}

async function createKey(name, choose) {
  await press("New key");
  await fill("Name", name);
  await choose?.();
  await press("Create");
  await press("Copy the key");
  const key = await page.evaluate(() => navigator.clipboard.readText());
  await press("Done");
  await row(name).waitFor();
  assert.ok(!(await page.content()).includes(key));
  return key;
}

let readKey;

await runSteps(opened, {
  async "a key is shown once, and works until it is revoked"() {
    await signIn(token);
    await section("Account");
    await press("Keys");
    readKey = await createKey("dashboard");
    const key = await createKey("pipeline", async () => {
      await dialog.getByLabel(/^Deploy/).check();
      await dialog.getByLabel("Only some functions").check();
      await press("worker", dialog);
    });
    await see("worker", row("pipeline"));
    const change = () => client(server, key)("PATCH", "/console/api/functions/worker", { description: "by a key" });
    await change();
    await press("Revoke", row("pipeline"));
    await press("Revoke", dialog);
    await gone(row("pipeline"));
    await assert.rejects(change, /401/);
    await press("Audit");
    await see("Key pipeline", row("description"));
    await see("Key pipeline", row("Deleted"));
  },

  async "a secret is added, replaced and removed, and never shown"() {
    await open("worker", "settings");
    await press("Add a secret");
    await fill("Name", "API_KEY", dialog);
    await fill("Value", "hunter2", dialog);
    await press("Save", dialog);
    await press("Replace API_KEY");
    await fill("Value", "hunter3\nand more", dialog);
    await press("Save", dialog);
    await gone(dialog);
    assert.equal(await invoke({ secret: true }), "hunter3\nand more");
    assert.ok(!(await page.content()).includes("hunter"));
    await press("Delete API_KEY");
    await press("Delete", dialog);
    await gone(page.getByRole("listitem").filter({ hasText: "API_KEY" }));
    assert.equal(await invoke({ secret: true }), "unset");
  },

  async "a zip's message is shown on its version"() {
    await tab("Code");
    await see("main.py");
    await drop("worker.zip", zipSync({ "main.py": strToU8(code) }));
    await fill("Message", "Read the status", dialog);
    await press("Deploy", dialog);
    await gone(dialog);
    await tab("Versions");
    await see("Read the status", row("Version 2"));
  },

  async "Errors only finds failures behind 1,100 good calls"() {
    for (let call = 0; call < 6; call++) await invoke({ status: 503 });
    for (let batch = 0; batch < 275; batch++) await Promise.all([{}, {}, {}, {}].map(invoke));
    await tab("History");
    await see("The charts cover the latest 1,000 calls.");
    await page.getByLabel("Errors only").check();
    await page.getByText("503", { exact: true }).nth(5).waitFor();
    assert.equal(await page.locator("tbody tr").count(), 6);
    await page.getByLabel("Source").selectOption("Job");
    await see("No errors in this period");
  },

  async "a failed job starts its on_failure, and can run again"() {
    await tab("Settings");
    await page.getByLabel("On failure").selectOption("alert");
    await press(/^Save/);
    await see("Settings saved");
    await section("Jobs");
    await press("New job");
    await dialog.getByLabel("Function").selectOption("worker");
    await fill("Event", `{"status": 500, "id": ${LONG_NUMBER}}`);
    await press("Start");
    await see("Succeeded", row("alert"));
    await page.getByLabel("Status").selectOption("Failed");
    await gone(row("alert"));
    await row("Failed").getByRole("button").first().click();
    // In its event, and in its result.
    await dialog.locator("pre", { hasText: LONG_NUMBER }).nth(1).waitFor();
    await press("Run again", dialog);
    await closeDialog();
    await page.getByLabel("Status").selectOption("Any status");
    await page.getByLabel("Function").selectOption("alert");
    await gone(row("Failed"));
    await row("Succeeded").nth(1).waitFor();
  },

  async "a job waits for its delay, or for a time in the viewer's zone"() {
    const day = new Date(Date.now() + 3 * 86_400_000).toISOString().slice(0, 10);
    await press("New job");
    await press("After a delay");
    await fill("Delay", "2h");
    await press("Create");
    await see("in 2 hours", row("Waiting"));
    await press("New job");
    await press("At a time");
    await dialog.getByLabel("Date and time").fill(`${day}T18:30`);
    await press("Create");
    await gone(dialog);
    const [{ run_at }] = await request("GET", "/v1/jobs?phase=Pending");
    assert.equal(Date.parse(run_at), Date.parse(`${day}T09:30Z`));
    await section("Functions");
    await see("2 of 10,000", page.locator("label", { hasText: "Waiting jobs" }));
  },

  async "a schedule keeps its event and its retries"() {
    const saved = () => request("GET", "/console/api/timetriggers/worker-timer");
    await open("worker", "schedules");
    await press("New schedule");
    await fill("Event", `{"id":${LONG_NUMBER}}`);
    await dialog.getByLabel("Retries on failure").fill("2");
    await press("Create");
    await press("Edit");
    assert.equal(await dialog.getByLabel("Event").inputValue(), `{"id":${LONG_NUMBER}}`);
    await fill("Event", "");
    await press("Save");
    await gone(dialog);
    const { event, retries } = await saved();
    assert.deepEqual([event, retries], [null, 2]);
  },

  async "each address has a switch, and a disabled route says so"() {
    await request("POST", "/v1/triggers", { type: "http", function: "worker" });
    await tab("Settings");
    await see("/invoke/", page.getByRole("listitem"));
    await press("Disable", page.getByRole("listitem").filter({ hasText: "/fn/" }));
    await see("Route disabled");
    await press("Enable");
    await gone(page.getByText("Route disabled"));
  },

  async "the editor takes a new file's typing, and Enter in a query sends the request"() {
    await tab("Code");
    await press("New file");
    await fill("Path", "helper.py", dialog);
    await page.keyboard.press("Enter");
    await page.locator(".editor:focus-within").waitFor();
    await page.keyboard.type("x = 1 +* 2");
    await press("1 problem");
    await page.locator(".editor:focus-within").waitFor();
    await see("A request runs the deployed code");
    await press("Query");
    await fill("Name", "status");
    const sent = page.waitForRequest(/\?status=200$/);
    await page.getByRole("textbox", { name: "Value" }).first().pressSequentially("200\n");
    await sent;
    await press("Copy as curl");
    await see("Set CONSOLE_TOKEN");
    await press("Discard");
    await press("Discard", dialog);
    await see("200", response);
  },

  async "a version becomes the candidate, has its own charts, and is promoted"() {
    const says = (text) => `def main(): return "${text}"`;
    await request("POST", "/console/api/functions", { name: "release", language: "python", code: says("old") });
    await request("PATCH", "/console/api/functions/release", { code: says("new"), candidate_percent: 0 });
    await open("release", "versions");
    await press("Remove candidate");
    await press("Make candidate");
    await dialog.getByRole("spinbutton").fill("25");
    await press("Save", dialog);
    await see("Candidate, 25%");
    for (const version of [1, 2]) await request("POST", `/v1/functions/release/invoke?version=${version}`, {});
    await tab("History");
    await see("Active: version 1");
    await see("Candidate: version 2");
    await page.getByRole("combobox", { name: "Version" }).selectOption("2");
    await gone(page.getByRole("cell", { name: "1", exact: true }));
    await tab("Versions");
    await press("Promote");
    await see("Version 2 is active");
    assert.equal((await request("POST", "/v1/functions/release/invoke", {})).response_raw, "new");
  },

  async "a key that only reads sees the pages, without values or keys"() {
    await press("Sign out");
    await signIn(readKey);
    await open("worker", "settings");
    await see("MODE", page.getByRole("listitem"));
    await see("does not see the values");
    await tab("Code");
    await see("def main");
    await section("Account");
    await press("Keys");
    await see("A key cannot manage keys");
  },

  async "a function that is deleted elsewhere says so"() {
    await open("alert", "code");
    await see("Active");
    await request("DELETE", "/console/api/functions/alert");
    await see("There is no function alert");
    await see(/^Deleted$/);
  },
});
