// What the console says when something fails: in English, and then in Russian on a phone. Arguments: the server, Chromium.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { strToU8, zipSync } from "fflate";
import { actions, client, openConsole, runSteps } from "./browser.mjs";

const [server, chromium] = process.argv.slice(2);
const token = `web-${crypto.randomUUID()}`;
const request = client(server, token);
const create = (name, code) => request("POST", "/console/api/functions", { name, language: "python", code });

const LONG_NAME = "n".repeat(57);
const code = `import json
def main(event, context):
    attempt = context.request.headers.get("x-job-attempt")
    print("attempt", attempt)
    return "answer", 404 if attempt == "1" else 503 if event == {"fails": True} else 200
def other(event):
    return json.loads("{")
`;
await create(LONG_NAME, code);
await create("spare", code);

const session = await openConsole(server, chromium);
const { page } = session;
const { dialog, response, fill, press, see, row, section, tab, closeDialog, drop, fits, open, toasted } = actions(page);
const button = (name) => page.getByRole("button", { name, exact: true });
const zip = (files) => zipSync(Object.fromEntries(Object.entries(files).map(([name, text]) => [name, strToU8(text)])));

async function seeAttempts() {
  await section("Jobs");
  await press("twice");
  await see('"order": 17', dialog);
  for (const n of [1, 2])
    await see(`attempt ${n}`, dialog.getByRole("region", { name: `Attempt ${n}` }).locator("pre"));
  await dialog.locator(".badge.bad", { hasText: "404" }).waitFor();
  await closeDialog();
}

await runSteps(session, {
  async "a job shows each attempt's log, and History agrees that its 404 failed"() {
    await request("POST", "/v1/jobs", { name: "twice", function: LONG_NAME, retries: 1, event: { order: 17 } });
    await fill("Token or demo login", token);
    await press("Sign in");
    await seeAttempts();
    await open(`functions/${LONG_NAME}/history`);
    await page.getByRole("img", { name: /Calls: 2\sErrors: 1/ }).waitFor();
    await row("404").locator(".badge.bad").waitFor();
  },

  async "Errors only finds failures behind 1,100 good calls"() {
    await request("POST", "/console/api/timetriggers", { name: "yearly", functionName: LONG_NAME, cron: "@yearly" });
    await request("POST", "/console/api/timetriggers/yearly/run");
    const invoke = (event) => request("POST", `/v1/functions/${LONG_NAME}/invoke`, event);
    for (let call = 0; call < 6; call++) await invoke({ fails: true });
    for (let batch = 0; batch < 275; batch++) await Promise.all([{}, {}, {}, {}].map(invoke));
    await page.reload();
    await see("The charts cover the latest 1,000 calls.");
    await page.getByLabel("Errors only").check();
    await page.getByText("503", { exact: true }).nth(5).waitFor();
    // With the job's first attempt.
    assert.equal(await page.locator("tbody tr").count(), 7);
    await page.getByLabel("Source").selectOption("Schedule");
    await see("No errors in this period");
  },

  async "the job's logs and a schedule's last run outlast those calls, and a change of its function"() {
    await seeAttempts();
    const retarget = (functionName) => request("PUT", "/console/api/timetriggers/yearly", { functionName });
    await retarget("spare");
    await section("Schedules");
    await see("spare", row("yearly"));
    await press(/200$/, row("yearly"));
    await see(`Call of ${LONG_NAME}`, dialog);
    await see("attempt None", dialog);
    await closeDialog();
    await retarget(LONG_NAME);
  },

  async "an exception inside a library marks the user's own line"() {
    await open(`functions/${LONG_NAME}`);
    await see("import json");
    await drop("code.zip", zip({ "main.py": code, "a_helper_with_a_long_name.py": "", "another_long_helper.py": "" }));
    await fill("Entrypoint", "main.other", dialog);
    await press("Deploy", dialog);
    await see("JSONDecodeError", response);
    await page.getByRole("textbox", { name: "main.py" }).focus();
    await press("1 problem");
    await page.locator(".cm-line.diagnostic.cm-activeLine", { hasText: "json.loads" }).waitFor();
  },

  async "a rollback brings back the entrypoint, as its text says"() {
    await tab("Versions");
    await see("brings back that version's entrypoint");
    await see("main.main", row("Version 1"));
    await press("Roll back");
    await toasted("Version 1 is active");
    assert.equal((await request("GET", `/v1/functions/${LONG_NAME}`)).entrypoint, "main.main");
    await press("Activate");
    await toasted("Version 2 is active");
  },

  async "a reload during an upload asks first, and leaves no function"() {
    await section("Functions");
    await see("Quotas");
    await drop("large.zip", zipSync({ "main.py": strToU8(code), "data.bin": new Uint8Array(randomBytes(200_000)) }));
    await see("no problems", dialog);
    // The upload never arrives. Playwright's own interception would also hold what a closing page sends.
    await page.evaluate(() => {
      XMLHttpRequest.prototype.send = () => document.body.toggleAttribute("data-uploading", true);
    });
    await press("Deploy", dialog);
    await page.locator("body[data-uploading]").waitFor();
    await request("GET", "/v1/functions/large");
    const asked = page.waitForEvent("dialog");
    await page.evaluate(() => void setTimeout(() => location.reload()));
    assert.equal((await asked).type(), "beforeunload");
    await Promise.all([page.waitForEvent("load"), (await asked).accept()]);
    await see("Quotas");
    await row("large").waitFor({ state: "detached" });
  },

  async "on a phone, a long name, an error and the file tabs can be read and reached"() {
    await press("Русский");
    await page.setViewportSize({ width: 375, height: 700 });
    await fits(page.getByRole("link", { name: LONG_NAME }));
    await open("schedules", "Расписания");
    await fits(button("Удалить"));
    await open("jobs", "Задания");
    await fits(button("Удалить"));
    await open(`functions/${LONG_NAME}/history`);
    const error = page.getByText("JSONDecodeError").filter({ visible: true });
    await fits(error, page.getByRole("heading", { level: 1 }));
    assert.ok((await error.boundingBox()).width > 150);
    assert.ok((await page.getByLabel("Источник").boundingBox()).width > 150);
    await tab("Код");
    for (const file of ["another_long_helper.py", "main.py"]) {
      await press(file);
      await fits(button(file), page.getByRole("button", { name: /^Развернуть/ }));
    }
  },

  async "the save bar does not cover the field that is being edited"() {
    await tab("Настройки");
    const field = page.getByLabel("Память, МБ", { exact: true });
    await field.focus();
    await field.evaluate((input) => input.scrollIntoView({ block: "end" }));
    await page.keyboard.type("1");
    await see(/^Сохранить/);
    await page.waitForFunction(
      () =>
        document.activeElement.getBoundingClientRect().bottom <=
        document.querySelector(".save-bar").getBoundingClientRect().top,
    );
    await page.locator(".save-bar").getByRole("button").first().click();
  },

  async "a refusal is in Russian, with the form's labels, and in view"() {
    await tab("Настройки");
    for (const [label, value, sentence] of [
      ["Тайм-аут, с", "99999", /^Значение поля «Тайм-аут, с» не подходит. Допустимо от 1 до \d+.$/],
      ["Память, МБ", "1", "«Память, МБ» не подходит. Допустимо от 32"],
      ["Одновременные вызовы", "1001", /«Одновременные вызовы» не подходит. Допустимо от 1 до 1\s000/],
      ["Срок жизни", "скоро", "«Срок жизни» не подходит. Нужны целое число"],
      ["Маршрут", "/*/x", "«Маршрут» не подходит"],
    ]) {
      await page.getByLabel(label, { exact: true }).fill(value);
      await press(/^Сохранить/);
      const alert = page.getByRole("alert");
      await see(sentence, alert);
      assert.doesNotMatch(await alert.innerText(), /[a-z]{3}/);
      const { y, height } = await alert.boundingBox();
      assert.ok(y >= 0 && y + height <= 700);
      await page.locator(".save-bar .toolbar").getByRole("button").first().click();
    }
  },

  async "so is a crash, in a call, in History and in a job"() {
    const sentence = "Процесс функции завершился, не дав ответа.";
    await create("exits", "import os\ndef main():\n    os._exit(3)");
    await open("functions/exits");
    await press(/^Отправить/);
    await see(sentence, page.getByRole("alert"));
    await tab("История");
    await row(sentence).getByRole("button").click();
    await see(sentence, dialog);
    await closeDialog();
    await request("POST", "/v1/jobs", { name: "crashes", function: "exits" });
    await tab("Задания");
    await press("crashes");
    await see(sentence, dialog.getByRole("alert"));
    await closeDialog();
  },

  async "so are a name that is taken, a quota and lint's results"() {
    await open("functions", "Функции");
    await press("Новая функция");
    await fill("Имя", "spare", dialog);
    await press("Создать", dialog);
    await see("Это имя или этот маршрут уже используется", dialog);
    const { used, limit } = (await request("GET", "/v1/quota"))["count/functions.fission.io"];
    for (let n = used; n < limit; n++) await request("POST", "/v1/functions", { name: `f${n}`, runtime: "python" });
    await fill("Имя", "one-more", dialog);
    await press("Создать", dialog);
    await see(`Функции: не больше ${limit}.`, dialog);
    await closeDialog();
    await drop("broken.zip", zip({ "main.py": "x = 1", "helper.py": "\n\n\n\nx = = 1" }));
    await see(/^Синтаксическая ошибка: .+ \(helper\.py, строка 5\)$/, dialog);
    await see("Точки входа main.main нет в коде", dialog);
  },

  async "so is the lifetime of a value of state"() {
    await closeDialog();
    await open("state", "Состояние");
    await press("Новое значение");
    await fill("Ключ", "visits", dialog);
    await fill("Срок жизни", "скоро", dialog);
    await press("Сохранить", dialog);
    await see("«Срок жизни» не подходит", dialog);
    await closeDialog();
  },

  async "an action that fails far down a list shows its message"() {
    for (let n = 0; n < 12; n++) await request("POST", "/v1/jobs", { name: `j${n}`, function: "spare", delay: "1h" });
    await open("jobs", "Задания");
    await press("Удалить", row("twice"));
    await fetch(`${server}/v1/jobs/twice`, { method: "DELETE", headers: { "X-Auth-Token": token } });
    await press("Удалить", dialog);
    await see("Возможно, это уже удалили");
    const { y, height } = await page.getByRole("alert").boundingBox();
    assert.ok(y >= 0 && y + height <= 700, `it is at ${y}`);
  },
});
