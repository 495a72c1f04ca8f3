// One user's session in the console, from signing in to deleting. tests/web.rs runs it against a real server.
//
//   node single-tab.mjs SERVER_URL CHROMIUM [LANGUAGE...]

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes, randomUUID } from "node:crypto";
import { strToU8, unzipSync, zipSync } from "fflate";
import { actions, openConsole, runSteps } from "./browser.mjs";

const [server, chromium, ...languages] = process.argv.slice(2);
const session = await openConsole(server, chromium);
const { context, page, addresses } = session;
const {
  dialog,
  response,
  press,
  fill,
  see,
  row,
  section,
  tab,
  closeDialog,
  write,
  drop,
  open,
  deploy,
  toasted,
  copiedBy,
  fits,
} = actions(page);

/** It is the login, and so the account's name, and goes wherever else a user's text can. */
const MARKUP = `<img src=x id=injected onerror="alert(1)">`;
const secret = randomUUID();
const token = `${secret} Ёж ${MARKUP}`;
const headers = { "X-Auth-Token": Buffer.from(token).toString("latin1") };

const api = (path, options) => fetch(`${server}/console/api/${path}`, { headers, ...options });
const save = () => page.keyboard.press("ControlOrMeta+s");
const send = () => page.keyboard.press("ControlOrMeta+Enter");
const python = (...lines) => `import os\ndef main(event, context):\n${lines.map((line) => `    ${line}\n`).join("")}`;
const markedLine = (text) => page.locator(".cm-line.diagnostic", { hasText: text }).waitFor();

const steps = {
  async "signs in"() {
    await fill("Token or demo login", "short");
    await press("Sign in");
    await see("The token was not accepted");
    await fill("Token or demo login", token);
    await page.keyboard.press("Enter");
    await see(token);
    await page.reload();
    await see("Create your first function");
  },

  async "has a working function after two clicks"() {
    await press("Python");
    await press("Create");
    await see("Hello, Ada!", response);
    await see("greeting Ada", response);
  },

  async "is shown a syntax error at its line, and nothing is deployed"() {
    await write("main.py", python("return 1 +* 2"));
    await markedLine("return 1 +* 2");
    await deploy();
    await see("Not deployed: the code has a syntax error.");
    assert.equal((await (await api("functions/hello-python")).json()).version, "1");
  },

  async "is warned before unsaved work is lost"() {
    await section("Jobs");
    await press("Cancel", dialog);
    await tab("History");
    await tab("Code");
    await markedLine("return 1 +* 2");
    const asked = page.waitForEvent("dialog");
    await page.evaluate(() => void setTimeout(() => location.reload()));
    assert.equal((await asked).type(), "beforeunload");
    await (await asked).dismiss();
  },

  async "breaks it, and finds the cause in its logs"() {
    await write("main.py", python(`print('before ${MARKUP}')`, `raise ValueError('${MARKUP}')`));
    await deploy();
    await see("500", response);
    await see(`before ${MARKUP}`, response);
    await markedLine("raise ValueError");
    await tab("History");
    await page.getByLabel("Errors only").check();
    await page.getByRole("img", { name: /Calls: 2\sErrors: 1/ }).waitFor();
    await row(`ValueError: ${MARKUP}`).getByRole("button").click();
    await see("Traceback", dialog);
    await closeDialog();
  },

  async "fixes it, and sends a query, a header and a body, also with curl"() {
    await tab("Code");
    const echo = "f\"{r.method}|{r.query['a b']}|{r.headers['x-note']}|{event}|{os.environ.get('GREETING')}\"";
    await write("main.py", python("r = context.request", `return ${echo} if r.query else 'fixed'`));
    await deploy();
    await see("fixed", response);

    const request = page.getByRole("form", { name: "Request" });
    const body = `@it's "$HOME" \`id\` \\ ${MARKUP}`;
    await fill("Body", body, request);
    for (const [part, name, value] of [
      ["Query", "a b", "1&2=[é]'"],
      ["Headers", "X-Note", "it's $x"],
    ]) {
      await press(part, request);
      await fill("Name", name, request);
      await request.getByRole("textbox", { name: "Value" }).first().fill(value);
    }
    await send();
    const expected = `POST|1&2=[é]'|it's $x|${body}|None`;
    await see(expected, response);

    const line = await copiedBy("Copy as curl");
    assert.ok(!line.includes(secret));
    const env = { PATH: process.env.PATH, CONSOLE_TOKEN: token };
    assert.equal(execFileSync("sh", ["-c", line], { env, encoding: "utf8", stdio: "pipe" }), expected);
  },

  async "changes its settings"() {
    await tab("Settings");
    await fill("Description", MARKUP);
    await fill("Lifetime", "soon");
    await fill("Name", "GREETING");
    await page.getByRole("textbox", { name: "Value" }).first().fill("two\nlines");
    await save();
    await see(/Lifetime: the ttl .soon. must be/);
    await fill("Lifetime", "2h");
    await save();
    await toasted("Settings saved");
    await tab("Code");
    await send();
    await see("|two lines", response);
    await section("Functions");
    await see(MARKUP, row("hello-python"));
    await see(/1\sh 5\d\smin/, row("hello-python"));
    await see("1 of 20");
  },

  async "schedules it, in the viewer's time zone"() {
    await section("Schedules");
    await press("New schedule");
    await press("Daily at 9:00");
    await dialog.getByLabel("Time zone").selectOption("UTC");
    await press("Create");
    await see(/\b18:00:00/, row("hello-python-timer"));
    await press("Pause");
    await see("Paused");
    await press("Run now");
    await see("Schedule", dialog);
    await closeDialog();
    await see(/^200$/, row("hello-python-timer"));
  },

  async "runs a job"() {
    await section("Jobs");
    await press("New job");
    await fill("Event", "{oops");
    await press("Start");
    await see("The event is not valid JSON.");
    await fill("Event", '{"n": 1}');
    await press("Start");
    await row("Succeeded").getByRole("button").first().click();
    await see("fixed", dialog);
    await closeDialog();
  },

  async "rolls back"() {
    await page.getByRole("link", { name: "hello-python" }).click();
    await tab("Versions");
    await press("Roll back", row("Version 1"));
    await see("Active", row("Version 1"));
    await tab("Code");
    await see("What you print is this call's log");
    await press("Body", page.getByRole("form", { name: "Request" }));
    await fill("Body", '{"name": "again"}');
    await send();
    await see("Hello, again!", response);
  },

  async "drops a zip, which is linted first"() {
    await section("Functions");
    await see("Quotas");
    await drop("broken.zip", zipSync({ "main.py": strToU8(python("return (")) }));
    await see(/^SyntaxError: .+ \(main\.py, line \d\)$/, dialog);
    await closeDialog();
    await drop("notes.zip", strToU8("no zip at all"));
    await see("This zip cannot be used", dialog);
    await closeDialog();
  },

  async "edits an archive, small or large, and its other files stay as they were"() {
    for (const [name, size] of [
      ["small", 100],
      ["large", 300_000],
    ]) {
      const data = new Uint8Array(randomBytes(size));
      const code = (word) => python(`return f"${word} {os.access('tool', os.X_OK)} {os.access('data.bin', os.X_OK)}"`);
      const files = {
        "main.py": strToU8(code("first").replaceAll("\n", "\r\n")),
        "data.bin": data,
        tool: [strToU8("#!/bin/sh\n"), { os: 3, attrs: 0o100755 * 0x10000 }],
        "<img id=injected>.txt": strToU8(MARKUP),
      };
      await section("Functions");
      await see("Quotas");
      await page
        .locator("input[type=file]")
        .setInputFiles({ name: `${name}.zip`, mimeType: "application/zip", buffer: Buffer.from(zipSync(files)) });
      await see("1 file checked, no problems", dialog);
      await press("Deploy", dialog);
      await write("main.py", code("second"));
      await deploy();
      await see("second True False", response);
      const stored = unzipSync(new Uint8Array(await (await api(`functions/${name}/source?format=zip`)).arrayBuffer()));
      assert.deepEqual(Object.keys(stored).sort(), Object.keys(files).sort());
      assert.deepEqual(stored["data.bin"], data);
      assert.deepEqual(stored["main.py"], strToU8(code("second").replaceAll("\n", "\r\n")));
    }
  },

  async "keeps the token from a public function's page"() {
    const html =
      "<p id=loot>nothing</p><script>loot.textContent = JSON.stringify([sessionStorage, localStorage])</script>";
    const code = python(`return '${html}', 200, {'Content-Type': 'text/html'}`);
    const body = JSON.stringify({ name: "page", language: "python", code, public: true });
    const { url } = await (await api("functions", { method: "POST", body })).json();
    await open("functions/page");
    await send();
    await see(html, response);

    // A tab that the console opens starts with a copy of its session storage.
    const opened = context.waitForEvent("page");
    await page.evaluate((url) => void window.open(url), url);
    const other = await opened;
    await other.waitForURL(url);
    assert.equal(await other.locator("#loot").textContent(), "nothing");
    await assert.rejects(
      other.evaluate(() => sessionStorage.length),
      /SecurityError/,
    );
    await other.close();
  },

  async "starts from a template in every other language"() {
    const titles = { nodejs: "Node.js", php: "PHP", ruby: "Ruby", go: "Go" };
    for (const language of languages.filter((language) => language in titles)) {
      await section("Functions");
      await see("Quotas");
      await press("New function");
      await press(titles[language], dialog);
      await press("Create");
      await see("Hello, Ada!", response);
      await see("greeting Ada", response);
      if (language !== "go") continue;
      await write(
        "main.go",
        'package main\n\nimport "net/http"\n\nfunc Handler(w http.ResponseWriter, r *http.Request) {\n\tnowhere()\n}\n',
      );
      await deploy();
      await see("The build failed");
      await markedLine("nowhere()");
      await section("Functions");
      await press("Leave", dialog);
    }
  },

  async "reads Russian, in the dark, on a phone"() {
    await open("functions/hello-python");
    await press("Dark theme");
    await press("Русский");
    await page.setViewportSize({ width: 360, height: 700 });
    await page.reload();
    for (const [name, text] of [
      ["История", "Вызовы"],
      ["Расписания", "На паузе"],
      ["Настройки", "Срок жизни"],
      ["Код", "Развёрнуто"],
    ]) {
      await tab(name);
      await see(text);
      await fits();
    }
    assert.equal(await page.evaluate(() => getComputedStyle(document.body).colorScheme), "dark");
    await press("English");
  },

  async "deletes it, and signs out"() {
    await tab("Settings");
    await press("Delete function");
    await press("Delete", dialog);
    await toasted("Deleted hello-python");
    assert.equal((await api("functions/hello-python")).status, 404);
    await page.goBack();
    await see("There is no function hello-python");
    await press("Sign out");
    await see("Token or demo login");
    assert.ok(!(await page.evaluate(() => JSON.stringify([sessionStorage, localStorage]))).includes(secret));
    assert.deepEqual(
      addresses.filter((address) => address.includes(secret)),
      [],
    );
  },
};

await runSteps(session, steps);
