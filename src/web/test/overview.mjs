// `/funcs` in a Russian browser, on a phone. Arguments: the server, Chromium.

import assert from "node:assert/strict";
import { actions, client, eventually, launch, openIn, runSteps } from "./browser.mjs";

const [server, chromium] = process.argv.slice(2);
const token = `web-${crypto.randomUUID()}`;
const request = client(server, token);
const name = "n".repeat(57);
const code = "def main():\n    return '<b id=injected>привет</b>'\n";
await request("POST", "/console/api/functions", { name, language: "python", code, public: true });
const trigger = `/v1/triggers/${name}-route`;

const phone = { locale: "ru-RU", viewport: { width: 375, height: 700 } };
const session = await openIn(await launch(server, chromium, phone), server, `/funcs?token=${token}`);
const { context, page } = session;
const { see, fits } = actions(page);
const box = page.getByRole("checkbox");
const shows = (checked) => page.getByRole("checkbox", { checked }).waitFor();

await runSteps(session, {
  async "it fits, in the reader's language and zone"() {
    await see("Триггеры");
    await fits(box, page.getByRole("link", { name }));
    const updated = new Date((await request("GET", `/v1/functions/${name}`)).updated_at);
    await see(updated.toLocaleTimeString("ru", { timeZone: "Asia/Tokyo", timeStyle: "short" }));
  },

  async "a switch changes the trigger, and the function's access with it"() {
    await see("публичный");
    await box.click();
    await see("по токену");
    assert.equal((await request("GET", trigger)).enabled, false);
  },

  async "a name opens the source as text, and Back shows a change made elsewhere"() {
    await page.getByRole("link", { name }).click();
    await page.waitForURL(/source/);
    assert.ok((await page.locator("body").innerText()).includes(code.trim()));
    await request("PATCH", trigger, { enabled: true });
    await page.goBack();
    await shows(true);
  },

  async "two quick clicks reach the server in their order"() {
    const sent = [];
    let release;
    const clicked = new Promise((resolve) => {
      release = resolve;
    });
    await page.route("**/triggers/*", async (route) => {
      const { enabled } = route.request().postDataJSON();
      if (!enabled) await clicked;
      const response = await route.fetch();
      sent.push(enabled);
      await route.fulfill({ response });
    });
    const clickedBox = await box.elementHandle();
    await box.click();
    await box.click();
    release();
    await eventually("the tables are read again", () => clickedBox.evaluate((box) => !box.isConnected));
    await page.unroute("**/triggers/*");
    assert.deepEqual(sent, [false, true]);
    assert.equal((await request("GET", trigger)).enabled, true);
    await shows(true);
  },

  async "a refused change is undone, and explained"() {
    await context.clearCookies();
    await box.click();
    await see("Сеанс закончился");
    await shows(true);
  },
});
