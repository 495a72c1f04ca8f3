// One user in two tabs: neither undoes the other's change, and both sign out. tests/web.rs runs it.
//
//   node two-tabs.mjs SERVER_URL CHROMIUM
//
// DATA_DIR is the server's data folder.

import assert from "node:assert/strict";
import { randomBytes, randomUUID } from "node:crypto";
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { strToU8, zipSync } from "fflate";
import { actions, eventually, openConsole, runSteps } from "./browser.mjs";

const [server, chromium] = process.argv.slice(2);
const session = await openConsole(server, chromium);
const tabs = [session.page, await session.openTab()].map(inTab);
const [first, second] = tabs;
const token = randomUUID();

function inTab(page) {
  const user = actions(page);
  const source = page.getByRole("region", { name: "Code" });
  return {
    ...user,
    page,
    save: () => page.keyboard.press("ControlOrMeta+s"),
    deployed: () => user.see(/^Deployed$/, source),
    async signIn() {
      await user.fill("Token or demo login", token);
      await user.press("Sign in");
      await user.see(token);
    },
    async edit(file, text) {
      await user.press(new RegExp(`^${file}`), source);
      await user.write(file, text);
    },
    async add(file, text) {
      await user.press("New file");
      await user.fill("Path", file, user.dialog);
      await user.press("Create", user.dialog);
      await user.write(file, text);
    },
    async setVariable(name, value) {
      const rows = page.locator("form[name=settings] .pairs > div");
      const names = await rows.locator("input").evaluateAll((inputs) => inputs.map((input) => input.value));
      const row = rows.nth(names.includes(name) ? names.indexOf(name) : names.length - 1);
      if (value === null) return row.getByRole("button").click();
      await row.locator("input").fill(name);
      await row.locator("textarea").fill(value);
    },
    /** Holds the tab's requests of this method until `meanwhile` is done, so that the server has to refuse them. */
    async saveDuring(method, meanwhile) {
      const held = page.waitForRequest((request) => request.method() === method);
      const done = held.then(meanwhile);
      await page.route("**/console/api/functions/**", async (route) => {
        if (route.request().method() === method) await done;
        await route.continue();
      });
      const refused = page.waitForResponse((response) => response.status() === 412);
      await (method === "PUT" ? user.deploy() : this.save());
      await refused;
    },
  };
}

async function api(method, path, body) {
  const options = { method, headers: { "X-Auth-Token": token } };
  const response = await fetch(new URL(path, `${server}/console/api/`), {
    ...options,
    body: body instanceof FormData ? body : JSON.stringify(body),
  });
  assert.ok(response.ok, `${method} ${path}: ${await response.clone().text()}`);
  return response.json();
}

const zipOf = (files) =>
  zipSync(
    Object.fromEntries(Object.entries(files).map(([name, data]) => [name, data.length > 1000 ? data : strToU8(data)])),
  );

/** Makes a function, and opens it in both tabs. */
async function open(name, language, files) {
  const form = new FormData();
  form.append("code", new File([zipOf(files)], "code.zip"));
  await api("POST", "/v1/functions", { name, runtime: language, entrypoint: "main.main" });
  await api("POST", `/v1/functions/${name}/upload`, form);
  for (const tab of tabs) {
    await tab.open(`functions/${name}`);
    await tab.see("Version 1");
    await tab.see(Object.keys(files)[0]);
  }
}

async function textsOf(name) {
  const files = (await api("GET", `functions/${name}/source`)).filter((file) => file.name.endsWith(".txt"));
  return Object.fromEntries(files.map((file) => [file.name, file.content]));
}

const MAIN = "def main(): return 'ok'\n";
/** Too large for the console API, so it is uploaded through /v1; with "slow" in a.txt, its build waits for `finishBuilds`. */
const SLOW = {
  "a.txt": "a",
  "main.js": "exports.main = async () => 'ok'",
  "package.json": JSON.stringify({
    scripts: {
      postinstall:
        "grep -q slow a.txt || exit 0; echo installing | tr a-z A-Z; touch held; while [ -e held ]; do sleep 0.1; done",
    },
  }),
  "data.bin": new Uint8Array(randomBytes(200_000)),
};

/** Lets each build that is held go on, until `done` is. */
async function finishBuilds(done) {
  const folders = join(process.env.DATA_DIR, "run");
  let isDone = false;
  const ended = done.finally(() => {
    isDone = true;
  });
  const releasing = eventually("the builds end", () => {
    for (const folder of readdirSync(folders, { withFileTypes: true }).filter((entry) => entry.isDirectory()))
      rmSync(join(folders, folder.name, "source", "held"), { force: true });
    return isDone;
  });
  await Promise.all([ended, releasing]);
}

await runSteps(session, {
  async "signs in twice"() {
    for (const tab of tabs) await tab.signIn();
  },

  async "keeps edits to different files"() {
    await open("files", "python", { "a.txt": "a", "main.py": MAIN });
    await first.add("b.txt", "first");
    await second.edit("a.txt", "second");
    await second.saveDuring("PUT", () => first.deploy().then(first.deployed));
    await second.deployed();
    assert.deepEqual(await textsOf("files"), { "a.txt": "second", "b.txt": "first" });
    await second.see("b.txt");
  },

  async "keeps a file that was added to inline code"() {
    await api("POST", "functions", { name: "inline", language: "python", code: MAIN });
    for (const tab of tabs) await tab.open("functions/inline");
    await first.see("return 'ok'");
    await first.add("a.txt", "first");
    await second.edit("main.py", MAIN.replace("ok", "second"));
    await second.saveDuring("PUT", () => first.deploy().then(first.deployed));
    await second.deployed();
    assert.deepEqual(await textsOf("inline"), { "a.txt": "first" });
    assert.equal((await api("POST", "functions/inline/invoke")).response_raw, "second");
  },

  async "asks about the same file, and does as it is told"() {
    await open("same", "python", { "a.txt": "a", "b.txt": "b", "main.py": MAIN });
    for (const file of ["a.txt", "b.txt"]) {
      await second.edit(file, `second ${file}`);
      await first.edit(file, `first ${file}`);
    }
    await second.add("c.txt", "second");
    await first.deploy().then(first.deployed);
    await second.deploy();
    await second.see("first a.txt", second.dialog.getByRole("region", { name: "Version 2" }));
    await second.see("second a.txt", second.dialog.getByRole("region", { name: "Yours" }));
    await second.press("Cancel", second.dialog);
    await second.see("Another deploy has changed a.txt, b.txt too");
    assert.equal((await api("GET", "functions/same")).version, "2");

    await second.deploy();
    await second.press("Keep version 2");
    await second.see("b.txt was also changed elsewhere");
    await second.press("Keep mine");
    await second.deployed();
    assert.deepEqual(await textsOf("same"), { "a.txt": "first a.txt", "b.txt": "second b.txt", "c.txt": "second" });
  },

  async "asks about a file that the other tab deleted"() {
    await open("deleted", "python", { "a.txt": "a", "main.py": MAIN });
    await second.edit("a.txt", "second");
    await first.press("a.txt");
    await first.press("Delete this file");
    await first.press("Delete", first.dialog);
    await first.see("Not deployed");
    await first.deploy().then(first.deployed);
    await second.deploy();
    await second.see("Deleted", second.dialog);
    await second.press("Keep version 2");
    await second.deployed();
    assert.deepEqual(await textsOf("deleted"), {});
  },

  async "keeps both while the first deploy is still building"() {
    await open("building", "nodejs", SLOW);
    await second.edit("a.txt", "second");
    await second.add("c.txt", "second");
    await first.edit("a.txt", "slow");
    await first.add("b.txt", "first");
    const accepted = first.page.waitForResponse("**/upload");
    await first.deploy();
    await accepted;
    await second.deploy();
    await second.see("slow", second.dialog);
    await second.press("Keep version 2");
    await second.see("Waiting for version 2 to build");
    await first.see("INSTALLING");
    await finishBuilds(Promise.all(tabs.map((tab) => tab.deployed())));
    assert.deepEqual(await textsOf("building"), { "a.txt": "slow", "b.txt": "first", "c.txt": "second" });
  },

  async "does not call an upload deployed when a rollback came after it"() {
    await first.page.reload();
    await first.see("Version 3");
    await first.page.getByLabel("File", { exact: true }).selectOption("a.txt");
    await first.write("a.txt", "slow again");
    const accepted = first.page.waitForResponse("**/upload");
    await first.deploy();
    await accepted;
    await api("POST", "functions/building/versions/1/activate");
    await finishBuilds(first.see("Version 4 was built, but a later deploy or rollback is what runs"));
    await first.see("Not deployed");
    await first.press("Discard");
    await first.press("Discard", first.dialog);
  },

  async "asks before a zip replaces code that it has not shown"() {
    await open("zipped", "python", { "a.txt": "a", "main.py": MAIN });
    await second.drop("new.zip", zipOf({ "z.txt": "zip", "main.py": MAIN }));
    await second.see("no problems", second.dialog);
    await first.edit("a.txt", "first");
    await first.deploy().then(first.deployed);
    await second.press("Deploy", second.dialog);
    await second.see("Version 2 was deployed meanwhile");
    assert.deepEqual(await textsOf("zipped"), { "a.txt": "first" });
    await second.press("Continue");
    await second.see("z.txt");
  },

  async "sends only the settings and variables that changed"() {
    await api("PATCH", "functions/zipped", { env_vars: { KEY: "leaked", OLD: "1" } });
    for (const tab of tabs) {
      await tab.page.reload();
      await tab.tab("Settings");
      await tab.see("Environment variables");
    }
    await first.setVariable("KEY", "rotated");
    await first.setVariable("A", "1");
    await first.fill("Description", "first");
    await second.setVariable("B", "2");
    await second.setVariable("OLD", null);
    const request = second.page.waitForRequest((request) => request.method() === "PATCH");
    await second.saveDuring("PATCH", () => first.save().then(() => first.toasted("Settings saved")));
    await second.toasted("Settings saved");
    assert.deepEqual((await request).postDataJSON(), { env_vars: { B: "2", OLD: null } });
    const { description, env_vars } = await api("GET", "functions/zipped");
    assert.deepEqual([description, env_vars], ["first", { A: "1", B: "2", KEY: "rotated" }]);
  },

  async "asks about the same setting"() {
    await second.setVariable("KEY", "second");
    await second.fill("Description", "second");
    await api("PATCH", "functions/zipped", { description: "other", env_vars: { KEY: "other" } });
    await second.save();
    await second.see("Description, KEY", second.dialog);
    assert.equal((await api("GET", "functions/zipped")).env_vars.KEY, "other");
    await second.press("Keep mine");
    await second.page.getByText("Unsaved changes").waitFor({ state: "detached" });
    assert.equal((await api("GET", "functions/zipped")).env_vars.KEY, "second");
  },

  async "sends only what changed of a schedule"() {
    await api("POST", "timetriggers", { name: "yearly", functionName: "zipped", cron: "@yearly" });
    await second.tab("Schedules");
    await second.press("Edit");
    await api("PUT", "timetriggers/yearly", { cron: "0 0 2 1 *" });
    await second.fill("Path", "/report", second.dialog);
    await second.press("Save", second.dialog);
    await second.see("0 0 2 1 *");
    assert.equal((await api("GET", "timetriggers/yearly")).subpath, "/report");
  },

  async "signs out of every tab: one with unsaved work and a question open, and one that is away"() {
    const away = inTab(await session.openTab());
    await away.signIn();
    await away.page.goto("about:blank");
    await second.tab("Code");
    await second.edit("z.txt", "unsaved");
    await second.press("Delete this file");
    await second.see("Delete z.txt?");

    await first.press("Sign out");
    await first.see("Token or demo login");
    await away.page.goBack({ waitUntil: "commit" });
    for (const { page, see } of [first, second, away]) {
      await see("Token or demo login");
      const state = await page.evaluate(() => JSON.stringify([sessionStorage, localStorage]));
      assert.doesNotMatch(state + page.url() + (await page.content()), new RegExp(`${token}|zipped|z\\.txt`));
    }
    await second.signIn();
    await second.page.reload();
    await second.see("zipped");
  },
});
