// Usage, the audit, the meters and a suspension. Arguments: the server, Chromium. CONSOLE_ADMIN_TOKEN is the server's.

import assert from "node:assert/strict";
import { actions, client, openConsole, runSteps } from "./browser.mjs";

const [server, chromium] = process.argv.slice(2);
const token = `web-${crypto.randomUUID()}`;
const reason = 'Unpaid <b id="injected">bill</b>';

const request = client(server, token);
const asOperator = client(server, process.env.CONSOLE_ADMIN_TOKEN);

const code = "def main(event):\n    return 'ok', event['status']";
const { namespace } = await request("POST", "/console/api/functions", { name: "counted", language: "python", code });
for (const status of [200, 200, 503]) await request("POST", "/v1/functions/counted/invoke", { status });
await request("PATCH", "/console/api/functions/counted", { env_vars: { API_KEY: "hunter2" } });
const suspend = (suspended) => asOperator("PATCH", `/v1/admin/tenants/${namespace}`, { suspended });

const opened = await openConsole(server, chromium);
const { page } = opened;
const { fill, press, see, row, section } = actions(page);

await runSteps(opened, {
  async "every quota has a meter"() {
    await fill("Token or demo login", token);
    await press("Sign in");
    await see("Code, state and history");
    assert.equal(await page.getByRole("meter").count(), Object.keys(await request("GET", "/v1/quota")).length);
  },
  async "usage is a chart and a table"() {
    await section("Account");
    await page.getByRole("img", { name: /Calls: 3\s+Failures: 1/ }).waitFor();
    const cells = await row("counted").getByRole("cell").allTextContents();
    assert.deepEqual(cells.slice(0, 3), ["counted", "3", "1"]);
    await page.getByLabel("Month").selectOption({ index: 2 });
    await see("No usage in this month");
  },
  async "the audit names a variable, and not its value"() {
    await page.getByText("Audit", { exact: true }).click();
    await see("Demo login", row("env_vars.API_KEY"));
    assert.ok(!(await page.content()).includes("hunter2"));
  },
  async "a suspension shows its reason while it lasts"() {
    await suspend(reason);
    await see(reason, page.getByRole("alert"));
    await see("Operator", row("suspended"));
    await suspend(null);
    await page.getByRole("alert").waitFor({ state: "detached" });
  },
});
