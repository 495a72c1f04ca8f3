// A Flask application's login in a real browser: on its own host name, and beside another tenant. tests/web.rs runs it.
//
//   node host-names.mjs SERVER_URL CHROMIUM

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { launch } from "./browser.mjs";

const SITE = `
from flask import Flask, redirect, request, session, url_for

app = Flask(__name__)
app.secret_key = "not a secret"

@app.get("/")
def home():
    if "name" in session:
        return f"<h1></h1><script>document.querySelector('h1').textContent = 'Hello, {session['name']}'</script>"
    return f'<form method="post" action="{url_for("login")}"><input name="name"><button>Sign in</button></form>'

@app.post("/login")
def login():
    session["name"] = request.form["name"]
    return redirect(url_for("home"))

@app.get("/cookies")
def cookies():
    return list(request.cookies)
`;

const [server, chromium] = process.argv.slice(2);

async function deploy() {
  const headers = { "X-Auth-Token": randomUUID() };
  const fields = { name: "site", language: "python", code: SITE, entrypoint: "main.app", handler_style: "app" };
  const body = JSON.stringify({ ...fields, public: true });
  const response = await fetch(`${server}/console/api/functions`, { method: "POST", headers, body });
  assert.equal(response.status, 201, await response.clone().text());
  return { ...(await response.json()), headers };
}

const [alice, bob] = [await deploy(), await deploy()];
const { browser, context } = await launch(server, chromium);
try {
  const page = await context.newPage();
  const cookiesAt = async (url) => (await page.goto(`${url}/cookies`)).json();

  console.log("a form signs in, and the page's script runs");
  await page.goto(alice.host_url);
  await page.getByRole("textbox").fill("Ada");
  await page.getByRole("button").click();
  await page.getByRole("heading", { name: "Hello, Ada" }).waitFor();
  assert.equal(page.url(), `${alice.host_url}/`);
  assert.deepEqual(await cookiesAt(alice.host_url), ["session"]);
  for (const url of [bob.host_url, bob.url, alice.url]) assert.deepEqual(await cookiesAt(url), [], url);

  console.log("another function's form is refused");
  await page.goto(bob.host_url);
  await page.locator("form").evaluate((form, action) => form.setAttribute("action", action), `${alice.host_url}/login`);
  const [refusal] = await Promise.all([page.waitForResponse(/login$/), page.getByRole("button").click()]);
  assert.equal(refusal.status(), 403);
  await page.waitForURL(/login$/);

  console.log("on the shared origin, a session stays with its tenant");
  await page.goto(`${server}/health`);
  const call = (url, init) => page.evaluate(async ([url, init]) => (await fetch(url, init)).text(), [url, init]);
  const form = { "Content-Type": "application/x-www-form-urlencoded" };
  for (const url of [alice.url, `${server}/fn/site`]) {
    const home = await call(`${url}/login`, {
      method: "POST",
      headers: { ...alice.headers, ...form },
      body: "name=Ada",
    });
    assert.match(home, /Hello, Ada/, url);
  }
  for (const url of [bob.url, `${server}/fn/site`]) {
    assert.deepEqual(JSON.parse(await call(`${url}/cookies`, { headers: bob.headers })), [], url);
  }
} finally {
  await browser.close();
}
