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

document.addEventListener("input", ({ target }) => {
  if (!target.dataset.maxBytes) return;
  const size = target.files ? target.files[0]?.size : new Blob([target.value.replaceAll("\n", "\r\n")]).size;
  target.setCustomValidity(size > target.dataset.maxBytes ? "This is too large to upload. Import it in parts." : "");
});

// Leaving unsaved work asks first, unless it is by one of its form's own buttons.
document.addEventListener("input", ({ target }) => "guarded" in target.dataset && target.form.classList.add("unsaved"));
document.addEventListener("submit", ({ target }) => target.classList.remove("unsaved"));
addEventListener("beforeunload", (event) => document.querySelector("form.unsaved") && event.preventDefault());

// Long text is also kept in the tab until it is saved. Fields with the same `data-draft` are kept together.
const draftsIn = (within) => Map.groupBy(within.querySelectorAll("[data-draft]"), (field) => field.dataset.draft);

function keepDrafts(form) {
  try {
    for (const [key, fields] of draftsIn(form)) {
      if (fields.every((field) => field.value === field.defaultValue) && !form.hasAttribute("data-unsaved")) {
        sessionStorage.removeItem(key);
      } else sessionStorage.setItem(key, JSON.stringify(Object.fromEntries(fields.map((each) => [each.name, each.value]))));
    }
    return true;
  } catch {
    return false; // too long for the browser's storage
  }
}

function restoreDrafts() {
  const sent = JSON.parse(sessionStorage.getItem("sentDrafts")) ?? [];
  sessionStorage.removeItem("sentDrafts");
  if ("done" in document.body.dataset) for (const key of sent) sessionStorage.removeItem(key);
  for (const [key, fields] of draftsIn(document)) {
    const { form } = fields[0];
    form.toggleAttribute("data-unsaved", form.hasAttribute("data-unsaved") || form.classList.contains("unsaved"));
    if ("posted" in document.body.dataset) keepDrafts(form);
    const draft = JSON.parse(sessionStorage.getItem(key));
    if (!draft || fields.every((field) => field.type === "hidden" || field.value === draft[field.name])) continue;
    for (const field of fields) field.value = draft[field.name] ?? field.value;
    if (fields.some((field) => "guarded" in field.dataset)) {
      form.classList.add("unsaved");
      document.querySelector("[data-draft-notice]").hidden = false;
    }
  }
}

document.addEventListener("input", ({ target }) => target.dataset.draft && keepDrafts(target.form));

document.addEventListener("submit", ({ target: form, defaultPrevented }) => {
  if (form.getAttribute("action")?.endsWith("/sign-out")) return sessionStorage.clear();
  const keys = [...draftsIn(form).keys()];
  if (defaultPrevented || !keys.length || !keepDrafts(form)) return;
  sessionStorage.setItem("sentDrafts", JSON.stringify(keys));
  if (!form.elements.is_drafted) form.insertAdjacentHTML("beforeend", '<input type="hidden" name="is_drafted">');
});

document.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-discard]")) return;
  for (const key of draftsIn(document).keys()) sessionStorage.removeItem(key);
  document.querySelector("form.unsaved")?.classList.remove("unsaved");
  location.reload();
});

// A search that is posted has no address to go back to, so its entry in the history holds it.
function rememberOrRepeatSearch() {
  const form = document.querySelector("form.posted-search");
  if ("posted" in document.body.dataset) {
    const typed = [...(form?.querySelectorAll("input:not([type=hidden])") ?? [])].map((each) => [each.name, each.value]);
    // This also makes a reload fetch the page, where the browser would offer to post the form again.
    history.replaceState(form && typed, "", location.href);
  } else if (form && history.state) {
    for (const [name, value] of history.state) form.elements[name].value = value;
    form.requestSubmit();
  }
}

// A page that Back brings out of the browser's memory shows old figures, and perhaps a secret.
addEventListener("pageshow", (event) => event.persisted && location.reload());

addEventListener("DOMContentLoaded", () => {
  restoreDrafts();
  rememberOrRepeatSearch();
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
