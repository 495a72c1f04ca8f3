// Each checkbox enables or disables its trigger. The cookie is the credential.

/**
 * @param {HTMLInputElement} box
 * @returns {Promise<string>} what went wrong, if anything
 */
async function save(box) {
  try {
    const body = JSON.stringify({ enabled: box.checked });
    const response = await fetch(String(box.dataset.url), { method: "PATCH", body });
    return response.ok ? "" : (await response.json()).error;
  } catch {
    return "The server cannot be reached.";
  }
}

for (const box of document.querySelectorAll("input")) {
  box.addEventListener("change", async () => {
    const problem = await save(box);
    if (problem) box.checked = !box.checked;
    document.getElementById("problem")?.replaceChildren(problem);
  });
}
