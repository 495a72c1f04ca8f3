// Keys, secrets, jobs, addresses, candidates and lifetimes. Arguments: the server, Chromium.

import assert from "node:assert/strict";
import { strToU8, zipSync } from "fflate";
import { actions, client, eventually, openConsole, runSteps } from "./browser.mjs";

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
for (const name of ["worker", "brief", "alert"])
  await request("POST", "/console/api/functions", {
    name,
    language: "python",
    code,
    methods: ["POST"],
    env_vars: { MODE: "plain" },
  });

const opened = await openConsole(server, chromium);
const { page } = opened;
const { dialog, response, fill, press, see, row, section, tab, closeDialog, drop, open, toasted, copiedBy } =
  actions(page);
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
  const key = await copiedBy("Copy the key");
  await press("Done");
  await row(name).waitFor();
  assert.ok(!(await page.content()).includes(key));
  return key;
}

let readKey;
let expiring;

await runSteps(opened, {
  // The shortest lifetime is a minute, which the steps between this one and its end fill.
  async "a function that is open in another tab is given a lifetime"() {
    const other = await opened.openTab();
    expiring = { page: other, ...actions(other) };
    await expiring.fill("Token or demo login", token);
    await expiring.press("Sign in");
    await expiring.see("Quotas");
    await expiring.open("functions/brief");
    await expiring.see("Active");
    await request("PATCH", "/console/api/functions/brief", { ttl: "1m" });
    await page.bringToFront();
  },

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
    await open("functions/worker/settings");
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

  async "a failed job starts its on_failure, and can run again"() {
    await tab("Settings");
    await page.getByLabel("On failure").selectOption("alert");
    await press(/^Save/);
    await toasted("Settings saved");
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
    await open("functions/worker/schedules");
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
    const { url } = await request("POST", "/v1/triggers", { type: "http", function: "worker" });
    const address = (text) => page.getByRole("listitem").filter({ hasText: text });
    const anonymousCall = async () => (await fetch(url, { method: "POST", body: "{}" })).status;
    await tab("Settings");
    assert.equal(await anonymousCall(), 200);
    await press("Disable", address(url));
    await see("Disabled", address(url));
    assert.equal(await anonymousCall(), 404);
    await press("Disable", address("/fn/"));
    await see("Route disabled");
    await open("functions", "Functions");
    await see("Route disabled", row("worker"));
    await open("functions/worker/settings");
    await press("Enable", address("/fn/"));
    await gone(page.getByText("Route disabled"));
  },

  async "the editor takes a new file's typing, and Enter in a query or a header sends the request"() {
    await tab("Code");
    await press("New file");
    await fill("Path", "helper.py", dialog);
    await page.keyboard.press("Enter");
    await page.locator(".editor:focus-within").waitFor();
    await page.keyboard.type("x = 1 +* 2");
    await press("1 problem");
    await page.locator(".editor:focus-within").waitFor();
    await see("A request runs the deployed code");
    await fill("Body", `{"id": ${LONG_NUMBER}}`);
    for (const [part, sentValue] of [
      ["Query", (sent) => new URL(sent.url()).searchParams.get("note")],
      ["Headers", (sent) => sent.headers().note],
    ]) {
      await press(part, page.getByRole("form", { name: "Request" }));
      await fill("Name", "note");
      const sent = page.waitForRequest(sentValue);
      await page.getByRole("textbox", { name: "Value" }).first().pressSequentially("typed\n");
      assert.equal(sentValue(await sent), "typed");
      await see(LONG_NUMBER, response);
    }
    await press("Copy as curl");
    await see("Set CONSOLE_TOKEN");
    await press("Discard");
    await press("Discard", dialog);
  },

  async "a version becomes the candidate, has its own charts, and is promoted"() {
    const says = (text) => `def main(): return "${text}"`;
    await request("POST", "/console/api/functions", { name: "release", language: "python", code: says("old") });
    await request("PATCH", "/console/api/functions/release", { code: says("new"), candidate_percent: 0 });
    await open("functions/release/versions");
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
    await toasted("Version 2 is active");
    assert.equal((await request("POST", "/v1/functions/release/invoke", {})).response_raw, "new");
  },

  async "the page that stayed open past that lifetime says that its function has gone"() {
    await eventually("the lifetime ends", async () =>
      (await request("GET", "/v1/functions")).every(({ name }) => name !== "brief"),
    );
    await expiring.see("There is no function brief");
    await expiring.see(/^Deleted$/);
    assert.equal(await expiring.page.getByText("Active").count(), 0);
    await expiring.page.close();
  },

  async "a key that only reads sees the pages, without values or keys"() {
    await press("Sign out");
    await signIn(readKey);
    await open("functions/worker/settings");
    await see("MODE", page.getByRole("listitem"));
    await see("does not see the values");
    await tab("Code");
    await see("def main");
    await section("Account");
    await press("Keys");
    await see("A key cannot manage keys");
  },

  async "a function that is deleted elsewhere says so"() {
    await open("functions/alert/code");
    await see("Active");
    await request("DELETE", "/console/api/functions/alert");
    await see("There is no function alert");
    await see(/^Deleted$/);
  },
});
