// Streams, running calls, the load check and applications. tests/web.rs runs it against a real server.
//
//   node applications.mjs SERVER_URL CHROMIUM [LANGUAGE...]

import assert from "node:assert/strict";
import { randomBytes, randomUUID } from "node:crypto";
import { strToU8, zipSync } from "fflate";
import { actions, eventually, openConsole, runSteps, TIMEOUT_MS } from "./browser.mjs";

const [server, chromium, ...languages] = process.argv.slice(2);
const session = await openConsole(server, chromium);
const { browser, page } = session;
const { dialog, response, press, fill, see, row, section, tab, closeDialog, write, drop, deploy, toasted } =
  actions(page);

const token = randomUUID();
const send = () => page.keyboard.press("ControlOrMeta+Enter");
const save = () => page.keyboard.press("ControlOrMeta+s");
const logs = response.getByRole("region", { name: "Logs" });

async function api(method, path, body) {
  const headers = { "X-Auth-Token": token, "Content-Type": "application/json" };
  const answer = await fetch(`${server}/console/api/${path}`, { method, headers, body: body && JSON.stringify(body) });
  assert.ok(answer.ok, `${path}: ${await answer.clone().text()}`);
  return answer.json();
}

async function open(name) {
  await section("Functions");
  await page.getByRole("link", { name, exact: true }).click();
  await page.getByRole("heading", { name, exact: true }).waitFor();
}

async function create(template, language, more) {
  await section("Functions");
  await press("New function");
  await dialog.getByLabel("Template").selectOption({ label: template });
  await press(language, dialog);
  await more?.();
  await press("Create");
}

/** It stops in the middle of a letter until another call says how to go on. */
const GATED = `import asyncio, os
orders = []

async def chunks():
    print("began")
    yield b"data: first \\xd1"
    while not orders:
        await asyncio.sleep(0.02)
    if orders.pop() == "fail":
        raise ValueError("out of words")
    print("ended")
    yield b"\\x8f second"

async def main(event, context):
    if event.get("order"):
        orders.append(event["order"])
        os.write(1, b"from no call\\n")
        return "ok"
    return chunks(), 200, {"Content-Type": "text/event-stream"}
`;
const order = (order) => api("POST", "functions/gated/invoke", { order });

const says = (word) => `def main(event):\n    return "${word}"\n`;
const BROKEN = `${says("new")}raise KeyError("DATABASE_URL")\n`;
const FLASK = `from flask import Flask, request
app = Flask(__name__)

@app.delete("/items/<number>")
def remove(number):
    return f"{request.method} at {request.path}"
`;

async function dropZip(name, code, padding) {
  await drop(`${name}.zip`, zipSync({ "main.py": strToU8(code), "data.bin": new Uint8Array(randomBytes(padding)) }));
  await see("no problems", dialog);
  await press("Deploy", dialog);
}

const steps = {
  async "starts from the token stream"() {
    await fill("Token or demo login", token);
    await press("Sign in");
    await create("Token stream", "Python");
    await see(/"token": "You".*\[DONE\]/s, response);
    await see(/sent \d+ tokens/, logs);
    assert.equal((await api("GET", "functions/token-stream")).concurrency, 50);
  },

  async "sees a stream as it arrives, and finds it running in history"() {
    await api("POST", "functions", { name: "gated", language: "python", code: GATED, concurrency: 5, timeout: 600 });
    await open("gated");
    await send();
    await see("Receiving", response);
    await response.getByText("data: first", { exact: true }).waitFor();
    await see("began", logs);

    await tab("History");
    await page
      .getByRole("img", { name: /Calls: 0/ })
      .first()
      .waitFor();
    await row("Running").getByRole("button").click();
    await see("began", dialog);
    await order("end");
    await see("ended", dialog);
    await closeDialog();
    await row("Running").waitFor({ state: "detached" });
    await press("Worker output");
    await see("from no call", page.getByRole("article"));

    await tab("Code");
    await see("data: first я second", response);
    await see("ended", logs);
    await page.getByRole("button", { name: "Stop" }).waitFor({ state: "detached" });
  },

  async "is told when a stream is cut"() {
    await send();
    await see("Receiving", response);
    await order("fail");
    await see("cut off before its end", response);
    await see("out of words", response);
    await see("data: first", response);
    await eventually("Chromium logs it too", () => session.errors.length > 0);
    assert.match(session.errors.splice(0).join(), /^[^,]*net::ERR_\w+$/);
  },

  async "stops a stream, which ends its call"() {
    await send();
    await see("Receiving", response);
    await press("Stop");
    await see("Stopped", response);
    await see("data: first", response);
    await tab("History");
    await page.getByRole("row").nth(5).waitFor();
    await row("Running").waitFor({ state: "detached" });
  },

  async "is shown why new code does not load, and deploys it anyway"() {
    await api("POST", "functions", { name: "checked", language: "python", code: says("old") });
    await open("checked");
    await write("main.py", BROKEN);
    await deploy();
    await see("The new code does not load, so nothing was changed");
    await see("Traceback");
    await page.locator(".cm-line.diagnostic", { hasText: "raise KeyError" }).waitFor();
    await see(/^Not deployed$/);
    await send();
    await see("old", response);
    await press("Deploy anyway");
    await see("Version 2");
    await see("DATABASE_URL", response);
  },

  async "likewise for a zip, small or large"() {
    for (const padding of [100, 300_000]) {
      const name = `zip-${padding}`;
      await api("POST", "functions", { name, language: "python", code: says("old") });
      await open(name);
      await dropZip(name, BROKEN, padding);
      await see("The new code does not load, so nothing was changed", dialog);
      await see("Traceback", dialog);
      assert.equal((await api("GET", `functions/${name}`)).version, "1");
      await press("Deploy anyway", dialog);
      await see("DATABASE_URL", response);
      await api("DELETE", `functions/${name}`);
    }
  },

  async "makes an application of a handler, in Settings"() {
    await api("POST", "functions", { name: "both", language: "python", code: says("handler") + FLASK });
    await open("both");
    await tab("Settings");
    await page.getByLabel("Handler style").selectOption({ label: "Application" });
    await page.getByLabel("Concurrency").fill("7");
    await save();
    await toasted("Settings saved");
    const { handler_style, entrypoint, concurrency } = await api("GET", "functions/both");
    assert.deepEqual([handler_style, entrypoint, concurrency], ["app", "main:app", 7]);
  },

  async "drops an application's zip, small or large, which takes every method and path"() {
    for (const padding of [100, 300_000]) {
      const name = `site-${padding}`;
      await section("Functions");
      await see("Quotas");
      await dropZip(name, FLASK, padding);
      await page.getByLabel("Method").selectOption("DELETE");
      await fill("Path", `/${name}/items/7`);
      await send();
      await see("DELETE at /items/7", response);
      await api("DELETE", `functions/${name}`);
    }
  },

  async "is advised when calls wait for one another"() {
    const code = "import time\ndef main(event):\n    time.sleep(0.1)\n";
    await api("POST", "functions", { name: "waits", language: "python", code });
    // The advice goes with the function's idle workers, so the calls go on until it is shown.
    await eventually("the advice is shown", async () => {
      await Promise.allSettled(Array.from({ length: 60 }, () => api("POST", "functions/waits/invoke", {})));
      await open("waits");
      await tab("Settings");
      await see("Environment variables");
      return page.getByText("Calls keep waiting, because each process takes one at a time").isVisible();
    });
    await api("DELETE", "functions/waits");
  },

  async "starts from an application in every language"() {
    const titles = { python: "Python", nodejs: "Node.js", php: "PHP", ruby: "Ruby", go: "Go" };
    for (const language of languages) {
      await create("Web application", titles[language]);
      await see(language === "php" ? "<form" : "Hello, world!", response);
      await see(/^200$/, response);
      assert.equal((await api("GET", `functions/app-${language}`)).handler_style, "app");
      await api("DELETE", `functions/app-${language}`);
    }
  },

  async "starts a chat, and two visitors talk on its own host name"() {
    await create("WebSocket chat", "Node.js", () => dialog.getByLabel("Public").check());
    await see("<h1>Chat</h1>", response);
    await tab("Settings");
    const address = await page.getByRole("link", { name: /^http:\/\/chat-/ }).getAttribute("href");
    const visitors = await browser.newContext();
    visitors.setDefaultTimeout(TIMEOUT_MS);
    const [ada, bob] = [await visitors.newPage(), await visitors.newPage()];
    await bob.goto(`${address}?name=Bob`);
    await bob.getByRole("button", { name: "Send", disabled: false }).waitFor();
    await ada.goto(`${address}?name=Ada`);
    await ada.getByLabel("Message").fill("anyone here?");
    await ada.getByRole("button", { name: "Send" }).click();
    await bob.getByText("Ada: anyone here?").waitFor();
    await tab("History");
    await row(/101\s*Running/)
      .nth(1)
      .waitFor();
    await visitors.close();
  },
};

await runSteps(session, steps);
