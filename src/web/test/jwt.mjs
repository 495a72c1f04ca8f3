// Signing in with a JWT, and again once it has expired. Arguments: the server, Chromium.
// JWT_KEY is the file of the key that the server trusts, with JWT_ISSUER and JWT_AUDIENCE.

import assert from "node:assert/strict";
import { randomUUID, sign } from "node:crypto";
import { readFileSync } from "node:fs";
import { actions, client, openConsole, runSteps, TIMEOUT_MS } from "./browser.mjs";

const [server, chromium] = process.argv.slice(2);
const { JWT_KEY, JWT_ISSUER: iss, JWT_AUDIENCE: aud } = process.env;
const sub = randomUUID();

function jwt(seconds) {
  const claims = { sub, iss, aud, email: "ada@example.com", exp: Math.ceil(Date.now() / 1000) + seconds };
  const parts = [{ alg: "EdDSA", typ: "JWT" }, claims].map((part) => Buffer.from(JSON.stringify(part)));
  const signed = parts.map((part) => part.toString("base64url")).join(".");
  return `${signed}.${sign(null, Buffer.from(signed), readFileSync(JWT_KEY)).toString("base64url")}`;
}

const says = (word) => `def main(event):\n    return "${word}"\n`;
const request = client(server, jwt(3600));
await request("POST", "/console/api/functions", { name: "hello", language: "python", code: says("old") });

const session = await openConsole(server, chromium);
const { page, addresses } = session;
const { dialog, response, press, fill, see, write } = actions(page);

async function signIn(token) {
  await fill(/^Token/, token);
  await press("Sign in");
}

/** False if a busy machine took longer than the token lasted. */
async function editsWithin(seconds) {
  await page.evaluate(() => sessionStorage.clear());
  await page.goto(`${server}/console/#/functions/hello`);
  await page.reload();
  page.setDefaultTimeout(seconds * 1000);
  try {
    await signIn(jwt(seconds));
    await see("ada@example.com");
    await write("main.py", says("edited"));
    await see("Not deployed");
    return true;
  } catch {
    return false;
  } finally {
    page.setDefaultTimeout(TIMEOUT_MS);
  }
}

await runSteps(session, {
  async "an expired JWT does not sign in"() {
    await signIn(jwt(-3600));
    await see("the JWT has expired");
  },

  async "a JWT expires during an edit, and a new one deploys that edit"() {
    for (let seconds = 6; !(await editsWithin(seconds)); seconds *= 2) assert.ok(seconds < 90, "never signed in");
    await see("Your unsaved work is still here", dialog);
    // One refusal of the old token is held until after the new sign-in, which it must not end.
    const held = await new Promise((resolve) => page.route(/\/triggers/, resolve, { times: 1 }));
    await signIn(jwt(3600));
    await dialog.waitFor({ state: "detached" });
    await held.continue();
    const late = await held.request().response();
    await late.finished();
    assert.equal(late.status(), 401);
    await press(/^Deploy/);
    await see("edited", response);
    assert.equal((await request("POST", "/v1/functions/hello/invoke", {})).response_raw, "edited");
    assert.ok(!addresses.some((address) => address.includes("eyJ")));
  },
});
