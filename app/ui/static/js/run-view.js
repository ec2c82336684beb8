// The run view: polls the status, and renders progress, input requests and the result.

import { renderExportButtons, renderRunButtons } from "./actions.js";
import { fetchJson, getRunPath, pollStatus } from "./api.js";
import { renderMenu } from "./controls.js";
import { h, renderBadge, renderNotice, renderViewLink, setChildren } from "./dom.js";
import { KIND_LABELS, formatTimestamp, renderRunBadge } from "./format.js";
import { renderFailure, renderInputForm } from "./input-forms.js";
import { navigateTo, refreshView, setTitle } from "./navigation.js";
import { renderProgress } from "./progress.js";
import { renderResult } from "./result.js";

const LONG_SUBJECT_LENGTH = 140;

export async function renderRunView(root, signal, id) {
  const request = await fetchJson(`${getRunPath(id)}/request`, signal);
  const subject = request.question ?? request.company;
  const [metadata, buttons, offlineNotice, body] = [
    h("div.row.run-metadata"),
    h("div.row.buttons"),
    h("div"),
    h("div.stack"),
  ];
  const progressCard = h("section.card.progress", { "aria-label": "Progress", "aria-live": "polite" });
  const header = h(
    "header.run-header",
    metadata,
    h("h1", { class: subject.length > LONG_SUBJECT_LENGTH && "long" }, subject),
    request.follow_up_of &&
      h("p.muted", "Follows up ", renderViewLink(getRunPath(request.follow_up_of), "an earlier run"), "."),
    request.instructions && h("p.muted", `Instructions: ${request.instructions}`),
    buttons,
  );
  setTitle(subject);
  setChildren(root, h("div.column.run", header, offlineNotice, body));

  let renderedStatus = null;
  for await (const status of pollStatus(id, signal)) {
    setChildren(
      offlineNotice,
      !status && renderNotice("warn", "The server cannot be reached. Trying again…"),
    );
    if (!status) continue;
    setChildren(progressCard, renderProgress(status));
    // Render the rest only when the status changes, so progress updates preserve focus and typed input.
    if (status.status === renderedStatus) continue;
    renderedStatus = status.status;
    const run = { ...status, subject };
    setChildren(
      metadata,
      h("span.label", KIND_LABELS[run.kind]),
      h("span", formatTimestamp(run.created_at)),
      renderRunBadge(run),
    );
    setChildren(
      buttons,
      renderedStatus === "completed" && renderMenu("Export", renderExportButtons(run)),
      renderRunButtons(run, refreshView, () => navigateTo("/runs")),
    );
    if (renderedStatus === "completed") {
      const [result, tree] = await Promise.all([
        fetchJson(`${getRunPath(id)}/result`, signal),
        fetchJson(`${getRunPath(id)}/page`, signal),
      ]);
      if (result.run_config.imported) metadata.append(renderBadge("Imported", "warn"));
      renderResult(body, result, tree, signal);
    } else {
      setChildren(
        body,
        run.input_request && renderInputForm(run),
        run.error && renderFailure(run, request),
        progressCard,
      );
    }
  }
}
