// Chromium on the console, failing on page errors, console errors and requests to other origins.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

/** Generous, since other tests share the machine. */
export const TIMEOUT_MS = 120_000;

/** Asks again until the answer is truthy, and gives it. */
export async function eventually(what, ask) {
  for (const deadline = Date.now() + TIMEOUT_MS; ; await sleep(100)) {
    const answer = await ask();
    if (answer) return answer;
    assert.ok(Date.now() < deadline, `waited in vain until ${what}`);
  }
}

/** A browser that reaches only this server. */
export async function launch(server, executablePath, options = {}) {
  const browser = await chromium.launch({
    executablePath,
    timeout: TIMEOUT_MS,
    // Chromium's sandbox does not start as root.
    chromiumSandbox: process.getuid() !== 0,
    args: [
      "--disable-background-networking",
      "--no-proxy-server",
      // Functions' own host names are under localhost.
      `--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE ${new URL(server).hostname}, EXCLUDE *.localhost`,
    ],
  });
  const context = await browser.newContext({
    locale: "en-GB",
    timezoneId: "Asia/Tokyo",
    reducedMotion: "reduce",
    permissions: ["clipboard-read", "clipboard-write"],
    ...options,
  });
  context.setDefaultTimeout(TIMEOUT_MS);
  return { browser, context };
}

export const openConsole = async (server, executablePath, options) =>
  openIn(await launch(server, executablePath, options), server);

export async function openIn({ browser, context }, server, path = "/console/") {
  const errors = [];
  const addresses = [];
  context.on("request", (request) => {
    addresses.push(request.url());
    if (new URL(request.url()).origin !== new URL(server).origin) errors.push(`asked for ${request.url()}`);
  });
  async function openTab() {
    const page = await context.newPage();
    page.on("pageerror", (error) => errors.push(error.stack));
    page.on("console", (message) => {
      // Chromium also logs each refusal of the API and of a function, which the tests cause on purpose.
      const refusal = /status of \d{3}/.test(message.text()) && /\/(api|v1|fn|funcs)\//.test(message.location().url);
      // It asks for an icon for a page of plain text.
      const isIcon = message.location().url.endsWith("/favicon.ico");
      if (message.type() === "error" && !refusal && !isIcon) errors.push(message.text());
    });
    await page.addInitScript(() => {
      addEventListener("securitypolicyviolation", (event) => console.error(`violates ${event.violatedDirective}`));
      // A toast may have gone before a busy machine looks, so each is noted.
      window.toasts = [];
      const note = () => {
        const text = document.querySelector(".toasts")?.textContent;
        if (text && text !== window.toasts.at(-1)) window.toasts.push(text);
      };
      new MutationObserver(note).observe(document, { subtree: true, childList: true, characterData: true });
    });
    await page.goto(server + path);
    return page;
  }
  return { browser, context, page: await openTab(), openTab, errors, addresses };
}

/** Runs the steps in order, and closes the browser. A failure prints what each tab shows. */
export async function runSteps({ browser, context, page, errors }, steps) {
  try {
    for (const [name, step] of Object.entries(steps)) {
      console.log(`${(performance.now() / 1000).toFixed(1)} s: ${name}`);
      await step();
      assert.equal(await page.locator("#injected").count(), 0, "a user's text became markup");
      assert.deepEqual(errors, []);
    }
  } catch (error) {
    console.log(errors.join("\n"));
    for (const tab of context.pages()) console.log(tab.url(), await tab.locator("body").ariaSnapshot());
    throw error;
  } finally {
    await browser.close();
  }
}

/** Requests to the API with this token. A refusal throws. */
export const client = (server, token) => async (method, path, body) => {
  const options = { method, headers: { "X-Auth-Token": token }, body: body && JSON.stringify(body) };
  const response = await fetch(`${server}${path}`, options);
  assert.ok(response.ok, `${method} ${path}: ${response.status}`);
  return response.json();
};

/** What a user does, by the names that a screen reader would give. */
export function actions(page) {
  const named = (name) => (typeof name === "string" ? { name, exact: true } : { name });
  const dialog = page.getByRole("dialog");
  const press = (name, within = page) => within.getByRole("button", named(name)).click();
  const clipboard = () => page.evaluate(() => navigator.clipboard.readText());
  return {
    dialog,
    response: page.getByRole("region", { name: "Response" }),
    press,
    fill: (label, text, within = page) => within.getByRole("textbox", named(label)).last().fill(text),
    see: (text, within = page) => within.getByText(text).filter({ visible: true }).first().waitFor(),
    row: (text) => page.getByRole("row").filter({ hasText: text }),
    section: (name) => page.getByRole("navigation", { name: "Sections" }).getByRole("link", named(name)).click(),
    tab: (name) => page.getByRole("main").getByRole("navigation").getByRole("link", named(name)).click(),
    /** The page changes a moment after its address does, so this waits for the heading. */
    async open(path, heading = path.split("/")[1]) {
      await page.goto(new URL(`#/${path}`, page.url()).href);
      await page.getByRole("heading", { level: 1, ...named(heading) }).waitFor();
    },
    /** Ctrl+S, which does nothing until an edit is noticed and an earlier deploy has ended. */
    async deploy() {
      await page
        .getByRole("status")
        .filter({ hasText: /^Not deployed$/ })
        .waitFor();
      await page.keyboard.press("ControlOrMeta+s");
    },
    toasted: (text) =>
      eventually(`a toast says ${text}`, () => page.evaluate((text) => window.toasts.includes(text), text)),
    /** What this button puts on the clipboard. */
    async copiedBy(name) {
      await page.evaluate(() => navigator.clipboard.writeText(""));
      await press(name);
      return eventually("something is copied", clipboard);
    },
    /** Fails if the page scrolls sideways, or if any of these is out of the window. */
    async fits(...locators) {
      for (const locator of locators) await locator.waitFor();
      await page.evaluate(() => document.fonts.ready.then(() => {}));
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "the page is too wide");
      for (const locator of locators) {
        const { x, width } = await locator.boundingBox();
        assert.ok(x >= 0 && width > 10 && x + width <= page.viewportSize().width, `${locator}: ${width} px at ${x}`);
      }
    },
    async closeDialog() {
      await page.keyboard.press("Escape");
      await dialog.waitFor({ state: "detached" });
    },
    async write(file, text) {
      await page.getByRole("textbox", named(file)).focus();
      await page.keyboard.press("ControlOrMeta+a");
      await page.keyboard.insertText(text);
    },
    async drop(name, bytes) {
      const dataTransfer = await page.evaluateHandle(
        ([name, base64]) => {
          const transfer = new DataTransfer();
          transfer.items.add(new File([Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0))], name));
          return transfer;
        },
        [name, Buffer.from(bytes).toString("base64")],
      );
      for (const type of ["dragenter", "drop"]) await page.dispatchEvent("main", type, { dataTransfer });
    },
  };
}
