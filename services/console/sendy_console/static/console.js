// Comforts only: every page works without them.

const REFRESH_MS = 2000;
const DOUBLE_CLICK_MS = 600;
const DOUBLE_CLICK_PIXELS = 6;

// The second click of a double click may land on the next page, where another row's button is under the pointer.
// So the first is remembered across pages, and this script is loaded before anything is drawn.
let lastClick = null;

document.addEventListener("click", (event) => {
  lastClick = event.detail ? { x: event.screenX, y: event.screenY, at: Date.now() } : null;
  const first = JSON.parse(sessionStorage.getItem("submitClick"));
  if (!first || !lastClick || lastClick.at - first.at > DOUBLE_CLICK_MS) return;
  if (Math.hypot(lastClick.x - first.x, lastClick.y - first.y) <= DOUBLE_CLICK_PIXELS) event.preventDefault();
}, true);

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return event.preventDefault();
  if (form.elements.action) sessionStorage.setItem("submitClick", JSON.stringify(lastClick));
});

document.addEventListener("change", ({ target }) => {
  if (!target.dataset.maxBytes) return;
  target.setCustomValidity(target.files[0]?.size > target.dataset.maxBytes ? "This file is too large to upload." : "");
});

// Leaving an editor asks first, unless it is by one of the editor's own buttons.
document.addEventListener("input", ({ target }) => "draft" in target.dataset && target.form.classList.add("unsaved"));
document.addEventListener("submit", ({ target }) => target.classList.remove("unsaved"));
addEventListener("beforeunload", (event) => document.querySelector("form.unsaved") && event.preventDefault());

// A page that Back brings out of the browser's memory shows old figures, and perhaps a secret.
addEventListener("pageshow", (event) => event.persisted && location.reload());

addEventListener("DOMContentLoaded", () => {
  // Makes a reload fetch the page, where the browser would offer to post the form again.
  if ("posted" in document.body.dataset) history.replaceState(null, "", location.href);
  if (document.querySelector("[data-live]")) setTimeout(keepLive, REFRESH_MS);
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
  const fresh = page.querySelector("[data-live]");
  const focused = shown.querySelector("a:focus")?.getAttribute("href");
  shown.replaceWith(fresh);
  // The keyboard keeps its place.
  if (focused) fresh.querySelector(`a[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

async function keepLive() {
  if (!document.hidden) {
    document.querySelector("[data-stale]").hidden = await refresh().then(() => true, () => false);
  }
  setTimeout(keepLive, REFRESH_MS);
}
