// The start view: the form that starts a research run or a debate.

import { fetchJson, getRunPath, postRequest } from "./api.js";
import { createAttachments } from "./attachments.js";
import { createHandler, renderCheckbox, renderSubmitButton } from "./controls.js";
import { h, renderViewLink, setChildren } from "./dom.js";
import { persistForm } from "./drafts.js";
import { KIND_LABELS, formatTimestamp, renderRunBadge } from "./format.js";
import { getQueryParameters, navigateTo } from "./navigation.js";
import { FORMS, buildRequest } from "./request-forms.js";
import { renderWelcome } from "./welcome.js";

export async function renderAskView(root, signal) {
  const kind = getQueryParameters().get("kind") === "debate" ? "debate" : "research";
  const [recentRuns, collections] = await Promise.all([
    fetchJson("/runs?limit=5", signal),
    fetchJson("/collections", signal),
  ]);
  const form = renderAskForm(kind, collections.items);
  setChildren(
    root,
    h(
      "div.column.ask",
      h("h1", FORMS[kind].title),
      h("p.subtitle", FORMS[kind].subtitle),
      h("div.card", renderKindTabs(kind), form),
      renderWelcome(!recentRuns.items.length),
      recentRuns.items.length > 0 &&
        h("section.recent", h("h2.label", "Recent"), h("ul", recentRuns.items.map(renderRecentRun))),
    ),
  );
  form.querySelector("[required]").focus();
}

function renderKindTabs(kind) {
  const renderTab = (name, href, label) =>
    h("a", { href, "data-view": true, "aria-current": name === kind && "page" }, label);
  return h(
    "div.tabs",
    renderTab("research", "/", "Research a question"),
    renderTab("debate", "/?kind=debate", "Assess a company"),
  );
}

function renderAskForm(kind, collections) {
  const { path, submitLabel, renderMainFields, renderOptions } = FORMS[kind];
  const attachments = createAttachments(kind, collections, updateWebDefault);
  const form = h(
    "form.stack",
    { onsubmit: createHandler(startRun) },
    renderMainFields(),
    attachments.dropzone,
    h(
      "details.options",
      h("summary", "Options"),
      h("div.fields", renderOptions(), attachments.collectionPicker),
    ),
    h(
      "div.row.space-between",
      renderCheckbox("Search the web", { name: "web", checked: true }),
      renderSubmitButton(submitLabel),
    ),
  );
  const draft = persistForm(form, kind);
  form.addEventListener("input", updateWebDefault);
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
  // The browser cannot focus an invalid control inside a closed <details>.
  form.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);
  attachments.acceptDrops(form);
  updateWebDefault();
  return form;

  /** Mirrors the API's default: `web` is false if documents or URLs are given, unless the user has set it. */
  function updateWebDefault() {
    if (kind === "research" && draft.load()?.web === undefined) {
      form.elements.web.checked = !attachments.hasDocuments() && !form.elements.urls.value.trim();
    }
  }

  async function startRun() {
    const collections = await attachments.resolveCollections();
    const status = await postRequest(path, { ...buildRequest(form), collections });
    draft.clear();
    attachments.clearDraft();
    navigateTo(getRunPath(status.id));
  }
}

const renderRecentRun = (run) =>
  h(
    "li",
    renderViewLink(getRunPath(run.id), run.subject),
    h("small", `${KIND_LABELS[run.kind]} · ${formatTimestamp(run.created_at)}`),
    renderRunBadge(run),
  );
