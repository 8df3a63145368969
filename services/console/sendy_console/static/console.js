// Comforts only: every page works without them.

const REFRESH_MS = 2000;

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const text = target.previousElementSibling;
  getSelection().selectAllChildren(text);
  // Browsers offer the clipboard only over HTTPS and on localhost. Elsewhere the text is left selected.
  await navigator.clipboard?.writeText(text.textContent);
  target.textContent = navigator.clipboard ? "Copied" : "Selected";
  setTimeout(() => (target.textContent = "Copy"), 1500);
});

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(8000) });
  if (response.redirected) return location.reload(); // signed out
  if (!response.ok) throw new Error(`The dashboard answered ${response.status}`);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const shown = document.querySelector("[data-live]");
  // Replacing a link would take the keyboard's place from it.
  if (!shown.querySelector(":focus-visible")) shown.replaceWith(page.querySelector("[data-live]"));
}

async function keepLive() {
  if (!document.hidden) {
    document.querySelector("[data-stale]").hidden = await refresh().then(() => true, () => false);
  }
  setTimeout(keepLive, REFRESH_MS);
}

if (document.querySelector("[data-live]")) setTimeout(keepLive, REFRESH_MS);
