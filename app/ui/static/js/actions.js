// Action buttons for a run, shared by the run view and the history view.

import { deleteResource, downloadFile, getRunPath, hasEnded, postRequest } from "./api.js";
import { renderButton, showConfirmDialog } from "./controls.js";
import { h } from "./dom.js";
import { navigateTo } from "./navigation.js";

const EXPORTS = [
  ["Word", "report?format=docx", "docx"],
  ["HTML, to print", "report?format=html", "html"],
  ["Markdown", "report?format=md", "md"],
  ["Bundle, to verify", "bundle", "json"],
];

export function renderExportButtons(run) {
  const slug = (run.subject.match(/[\p{L}\p{N}]+/gu) ?? ["report"]).join("-").toLowerCase();
  const stem = [...slug].slice(0, 60).join("");
  return EXPORTS.map(([label, route, suffix]) =>
    renderButton(label, () => downloadFile(`${getRunPath(run.id)}/${route}`, `${stem}.${suffix}`)),
  );
}

/**
 * `run` is a status plus its `subject`. Calls `onChange(status)` after a cancel or resume, `onDelete()`
 * after a delete.
 */
export function renderRunButtons(run, onChange, onDelete) {
  const path = getRunPath(run.id);
  const createAction = (verb) => async () => onChange(await postRequest(`${path}/${verb}`));
  const startRerun = async () => navigateTo(getRunPath((await postRequest(`${path}/rerun`)).id));
  const deleteRun = async () => {
    const warning = h(
      "p",
      "Its report, sources and audit trail will be erased. Uploaded files stay in their collection.",
    );
    if (!(await showConfirmDialog("Delete this run?", "Delete", h("p.subject", run.subject), warning)))
      return;
    await deleteResource(path);
    onDelete();
  };
  return [
    !hasEnded(run) && renderButton("Cancel run", createAction("cancel")),
    ["failed", "cancelled"].includes(run.status) &&
      !run.error?.candidates &&
      renderButton("Resume", createAction("resume")),
    hasEnded(run) && renderButton("Analyse again", startRerun),
    renderButton("Delete", deleteRun),
  ];
}
