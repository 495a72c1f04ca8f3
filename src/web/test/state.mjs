// The State page. Arguments: the server, Chromium.

import assert from "node:assert/strict";
import { actions, client, openConsole, runSteps } from "./browser.mjs";

const [server, chromium] = process.argv.slice(2);
const token = `web-${crypto.randomUUID()}`;
const request = client(server, token);

const opened = await openConsole(server, chromium);
const { page } = opened;
const { dialog, fill, press, see, row, section, closeDialog } = actions(page);
const gone = (locator) => locator.waitFor({ state: "detached" });
const KEY = "счёт/a%b?";
const path = `/v1/kv/${encodeURIComponent(KEY)}`;

await runSteps(opened, {
  async "a value is added, and then changed with its lifetime kept"() {
    await fill("Token or demo login", token);
    await press("Sign in");
    await section("State");
    await see("No state yet");
    await press("New value");
    await fill("Key", KEY, dialog);
    await fill("Value", "5", dialog);
    await fill("Lifetime", "2h", dialog);
    await press("Save", dialog);
    await press(KEY);
    await fill("Value", "6", dialog);
    await press("Save", dialog);
    await gone(dialog);
    assert.equal(await request("GET", path), 6);
    assert.ok((await request("GET", "/v1/kv"))[0].expires_at);
  },

  async "what was written meanwhile is not overwritten"() {
    await press(KEY);
    await fill("Value", "0", dialog);
    await request("POST", path, { add: 1 });
    await press("Save", dialog);
    await see("has changed since", dialog);
    await closeDialog();
    await press("New value");
    await fill("Key", KEY, dialog);
    await press("Save", dialog);
    await see("already exists", dialog);
    await closeDialog();
    assert.equal(await request("GET", path), 7);
  },

  async "keys are found by prefix, a page at a time, and deleted"() {
    await Promise.all(Array.from({ length: 60 }, (_, n) => request("POST", `/v1/kv/user/${100 + n}`, { add: n })));
    await page.getByRole("searchbox").fill("user/");
    await gone(row(KEY));
    await press("Next page");
    await press("Delete", row("user/159"));
    await press("Delete", dialog);
    await gone(row("user/159"));
    await press("Previous page");
    await row("user/100").waitFor();
    assert.equal((await request("GET", "/v1/kv?prefix=user/")).length, 59);
  },
});
