// Each checkbox enables or disables its trigger, and the tables are then read again. The cookie is the credential.

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const problem = /** @type {HTMLElement} */ (document.getElementById("problem"));
const language = document.documentElement.lang;
/** Requests go one at a time, so the last answer is the server's state. */
let queue = Promise.resolve();
let waiting = 0;

function showTimes() {
  const region = navigator.languages.find((tag) => tag.split("-")[0] === language) ?? language;
  for (const time of main.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString(region, {
      dateStyle: "medium",
      timeStyle: "short",
    });
  }
}

/**
 * Shows what went wrong, if anything did.
 * @param {string} url
 * @param {RequestInit} options
 * @returns {Promise<string | undefined>} the answer's body
 */
async function request(url, options) {
  const { notSaved, signedOut, unreachable } = problem.dataset;
  try {
    const response = await fetch(url, options);
    if (response.ok) return await response.text();
    const cause = language === "en" ? ` The server says: ${(await response.json()).error}` : "";
    const refusal = options.method === "PATCH" ? notSaved + cause : unreachable;
    problem.textContent = response.status === 401 ? signedOut : refusal;
  } catch {
    problem.textContent = unreachable;
  }
}

async function refresh() {
  const page = await request(location.pathname, { headers: { Accept: "text/html" } });
  // A box that was clicked meanwhile keeps its state until its own change is saved.
  if (page === undefined || waiting > 0) return;
  const focused = document.activeElement?.id;
  main.innerHTML = page.slice(page.indexOf("<main>") + "<main>".length, page.indexOf("</main>"));
  showTimes();
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

/**
 * @param {HTMLInputElement} box
 * @param {boolean} enabled
 */
async function save(box, enabled) {
  const saved = await request(String(box.dataset.url), {
    method: "PATCH",
    body: JSON.stringify({ enabled }),
  });
  if (saved !== undefined) box.defaultChecked = enabled;
  if (--waiting > 0) return;
  for (const each of main.querySelectorAll("input")) each.checked = each.defaultChecked;
  await refresh();
}

function refreshIfShown() {
  if (document.hidden) return;
  problem.textContent = "";
  queue = queue.then(refresh);
}

main.addEventListener("change", (event) => {
  const box = /** @type {HTMLInputElement} */ (event.target);
  const enabled = box.checked;
  problem.textContent = "";
  waiting++;
  queue = queue.then(() => save(box, enabled));
});
addEventListener("pageshow", (event) => event.persisted && refreshIfShown());
document.addEventListener("visibilitychange", refreshIfShown);
showTimes();
