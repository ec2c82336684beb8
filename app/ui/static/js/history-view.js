// The history view: a paginated list of runs, newest first.

import { renderExportButtons, renderRunButtons } from "./actions.js";
import { fetchJson, getRunPath, hasEnded, postRequest, waitForNextPoll } from "./api.js";
import { MAX_COMPARED_RUNS, MIN_COMPARED_RUNS, getComparePath } from "./compare-view.js";
import { renderButton, renderFilePicker, renderMenu, renderSelect } from "./controls.js";
import { h, renderBadge, renderEmptyState, renderViewLink, setChildren } from "./dom.js";
import { KIND_LABELS, formatCost, formatTimestamp, renderRunBadge } from "./format.js";
import { getQueryParameters, navigateTo, refreshView, setQueryParameters, setTitle } from "./navigation.js";

const FILTERS = {
  kind: { "": "All kinds", ...KIND_LABELS },
  status: {
    "": "All states",
    queued: "Queued",
    running: "Running",
    awaiting_input: "Needs your answer",
    completed: "Completed",
    failed: "Failed",
    cancelled: "Cancelled",
  },
};

export async function renderHistoryView(root, signal) {
  setTitle("History");
  const query = new URLSearchParams(
    [...getQueryParameters()].filter(([name]) => Object.hasOwn(FILTERS, name)),
  );
  const isFiltered = query.size > 0;
  const selectedIds = new Set(getQueryParameters().getAll("run"));
  const rows = new Map();
  const list = h("ul.runs");
  const loadMoreButton = renderButton("Show older runs", loadNextPage);
  const compareButton = renderButton("Compare", () => navigateTo(getComparePath(selectedIds)), {
    class: "primary",
  });
  const hint = h("small");

  function setSelected(id, isSelected) {
    selectedIds[isSelected ? "add" : "delete"](id);
    setQueryParameters({ run: [...selectedIds] });
    compareButton.disabled = selectedIds.size < MIN_COMPARED_RUNS || selectedIds.size > MAX_COMPARED_RUNS;
    hint.textContent = compareButton.disabled
      ? "Tick two to four companies"
      : `${selectedIds.size} companies`;
  }

  function upsertRow(run) {
    const handleDelete = () => {
      rows.get(run.id).node.remove();
      rows.delete(run.id);
      setSelected(run.id, false);
      if (!rows.size) refreshView();
    };
    const node = renderRow(
      run,
      selectedIds.has(run.id),
      setSelected,
      renderRunButtons(run, (status) => upsertRow({ ...run, ...status }), handleDelete),
    );
    const previousNode = rows.get(run.id)?.node;
    const hadFocus = previousNode?.contains(document.activeElement);
    if (previousNode) previousNode.replaceWith(node);
    else list.append(node);
    if (hadFocus) node.querySelector("a").focus();
    rows.set(run.id, { run, node });
  }

  async function loadNextPage() {
    const page = await fetchJson(`/runs?${query}`, signal);
    page.items.forEach(upsertRow);
    loadMoreButton.hidden = !page.next_cursor;
    query.set("cursor", page.next_cursor);
  }

  await loadNextPage();
  setSelected(null, false);
  const importBundle = async ([file]) => navigateTo(getRunPath((await postRequest("/runs/import", file)).id));
  setChildren(
    root,
    h(
      "div.column.column-wide.stack",
      h(
        "div.row.space-between",
        h("h1", "History"),
        h("div", renderFilePicker("Import a bundle", importBundle, { accept: ".json,application/json" })),
      ),
      h(
        "div.row.space-between",
        h("div.row", Object.keys(FILTERS).map(renderFilter)),
        h("div.row", hint, compareButton),
      ),
      rows.size
        ? list
        : renderEmptyState(
            isFiltered
              ? "No run matches."
              : ["There are no runs yet. ", renderViewLink("/", "Ask a question")],
          ),
      h("div", loadMoreButton),
    ),
  );

  while (true) {
    await waitForNextPoll(signal);
    for (const { run } of [...rows.values()].filter(({ run }) => !hasEnded(run))) {
      // If the request fails, the row keeps its status until the next poll.
      const status = await fetchJson(getRunPath(run.id), signal).catch(() => run);
      const node = rows.get(run.id)?.node;
      if (node && !node.querySelector(".menu[open]") && status.updated_at !== run.updated_at)
        upsertRow({ ...run, ...status });
    }
  }
}

function renderFilter(name) {
  const onchange = () => {
    setQueryParameters({ [name]: control.value });
    refreshView();
  };
  const control = renderSelect({ "aria-label": `Filter by ${name}`, onchange }, FILTERS[name]);
  control.value = getQueryParameters().get(name) ?? "";
  return control;
}

function renderRow(run, checked, setSelected, buttons) {
  const isCompleted = run.status === "completed";
  const onchange = ({ target }) => setSelected(run.id, target.checked);
  return h(
    "li",
    h(
      "span.row-selector",
      isCompleted &&
        run.kind === "debate" &&
        h("input", { type: "checkbox", checked, onchange, "aria-label": `Compare ${run.subject}` }),
    ),
    h("span.subject", renderViewLink(getRunPath(run.id), run.subject)),
    h(
      "span.details",
      h("small", KIND_LABELS[run.kind]),
      h("small", formatTimestamp(run.created_at)),
      h("small", { title: "Cost" }, formatCost(run.usage).replace("unknown", "cost unknown")),
    ),
    h("span.state", renderRunBadge(run), run.imported && renderBadge("Imported", "warn")),
    renderMenu("Actions", [buttons, isCompleted && [h("span.label", "Export"), renderExportButtons(run)]]),
  );
}
