// Entry point and client-side router: renders the view that matches the URL's path.

import { renderAskView } from "./ask-view.js";
import { renderCompareView } from "./compare-view.js";
import { clearError, renderButton } from "./controls.js";
import { h, renderViewLink, setChildren } from "./dom.js";
import { renderHistoryView } from "./history-view.js";
import { navigateTo, refreshView, setTitle } from "./navigation.js";
import { renderRunView } from "./run-view.js";

const ROUTES = [
  [/^\/$/, renderAskView],
  [/^\/runs$/, renderHistoryView],
  [/^\/runs\/([^/]+)$/, renderRunView],
  [/^\/compare$/, renderCompareView],
];

const main = document.querySelector("main");
let viewAbortController = null;

async function renderCurrentView() {
  const isInitialRender = !viewAbortController;
  viewAbortController?.abort();
  viewAbortController = new AbortController();
  const { signal } = viewAbortController;
  // Each view has its own root element, so a late response cannot overwrite the next view.
  const root = h("div.view");
  setChildren(main, root);
  clearError();
  setTitle();
  for (const item of document.querySelectorAll("nav a")) {
    item.ariaCurrent = item.pathname === location.pathname ? "page" : null;
  }
  if (!isInitialRender) main.focus({ preventScroll: true });
  const [pattern, renderView] = ROUTES.find(([pattern]) => pattern.test(location.pathname));
  try {
    await renderView(root, signal, ...location.pathname.match(pattern).slice(1).map(decodeURIComponent));
  } catch (error) {
    if (signal.aborted) return;
    const recoveryActions = h(
      "div.row",
      renderButton("Try again", refreshView),
      renderViewLink("/runs", "Go to the history"),
    );
    setChildren(
      root,
      h(
        "div.column.stack",
        h("h1", "This cannot be shown"),
        h("p", { role: "alert" }, error.message),
        recoveryActions,
      ),
    );
  }
}

document.addEventListener("click", (event) => {
  const target = event.target.closest("a[data-view]");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  navigateTo(target.href);
});
// By default, the browser navigates to a file that is dropped outside the form.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
addEventListener("popstate", renderCurrentView);
addEventListener("viewchange", renderCurrentView);
renderCurrentView();
