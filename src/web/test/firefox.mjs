// One short pass through the main path, in Firefox. Arguments: the server, Firefox.
// Puppeteer drives it, since Playwright needs a Firefox of its own making.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import puppeteer from "puppeteer-core";
import { eventually, TIMEOUT_MS } from "./browser.mjs";

const [server, executablePath] = process.argv.slice(2);
const browser = await puppeteer.launch({
  browser: "firefox",
  executablePath,
  timeout: TIMEOUT_MS,
  defaultViewport: { width: 1280, height: 800 },
  // It looks up no names, so it reaches only this server.
  extraPrefsFirefox: { "network.dns.disabled": true, "network.proxy.type": 0, "intl.accept_languages": "en-GB" },
});
const page = await browser.newPage();
page.setDefaultTimeout(TIMEOUT_MS);
const errors = [];
page.on("pageerror", (error) => errors.push(error.message));

const see = (text, within = "body") => page.locator(`${within} ::-p-text(${text})`).wait();
const click = (selector) => page.locator(selector).click();
const press = (text, within = "body") => click(`${within} button::-p-text(${text})`);
const tab = (text) => click(`.tabs ::-p-text(${text})`);

// A locator that waits across a reload can miss the new page, so each try here asks anew.
async function seeAfterReload(text) {
  const read = () => page.evaluate(() => document.body.textContent).catch(() => "");
  await eventually(`the page shows ${text}`, async () =>
    (await Promise.race([read(), sleep(5000, "", { ref: false })])).includes(text),
  );
}

async function shortcut(key) {
  await page.keyboard.down("Control");
  await page.keyboard.press(key);
  await page.keyboard.up("Control");
}

try {
  console.log("signs in, and has a working function");
  await page.goto(`${server}/console/`);
  await page.locator("input[type=text]").fill(crypto.randomUUID());
  await press("Sign in");
  await press("Python");
  await press("Create", "dialog");
  await see("Ada!", ".response");

  console.log("edits it, and deploys with the keyboard");
  await click(".editor >>> .cm-line");
  await shortcut("a");
  await page.keyboard.type("main = lambda: 1 / 0");
  await see("Not deployed");
  await shortcut("s");
  await see("ZeroDivisionError", ".response");
  await page.locator(".editor >>> .cm-line.diagnostic").wait();

  console.log("finds the failure in history, and rolls back");
  await tab("History");
  await click("tr:has(.problems) button");
  await see("Traceback", "dialog");
  await page.keyboard.press("Escape");
  await tab("Versions");
  await press("Roll back");
  await see("Version 1", ".heading");

  console.log("deletes it, and signs out");
  await tab("Settings");
  await press("Delete function");
  await press("Delete", "dialog");
  await see("Create your first function");
  await click("button[aria-label='Sign out']");
  await seeAfterReload("Token or demo login");
  assert.deepEqual(errors, []);
} catch (error) {
  console.log(errors.join("\n"), await page.evaluate(() => document.body.textContent));
  throw error;
} finally {
  await browser.close();
}
