// The result of a completed run: a summary and a tab for each section.

import { createCitationController } from "./citations.js";
import { renderDeckChecks, renderVerdictCard } from "./debate.js";
import { h, renderDescriptionList, renderNotice, setChildren } from "./dom.js";
import { renderConflicts, renderCoverage, renderRejectedClaims, renderUnreadPages } from "./evidence-tabs.js";
import { formatCost } from "./format.js";
import { renderFollowUpForm } from "./input-forms.js";
import { getQueryParameters, setQueryParameters } from "./navigation.js";
import { renderReport } from "./report.js";
import { renderScoreChart } from "./scores.js";
import { renderTranscript } from "./transcript.js";

const PARTIAL_NOTICE = "Part of the work failed or was cut short. Coverage and Unread say what is missing.";
const IMPORT_NOTICE =
  "This run was imported from a bundle. Its claims were checked against the sources in the bundle, " +
  "which cannot prove where those sources came from.";

export function renderResult(root, result, tree, signal) {
  const isDebate = result.kind === "debate";
  const citationController = createCitationController(result, tree, signal);
  const tabs = [
    [
      "report",
      result.verdict ? "Memo" : "Report",
      null,
      () => [renderReport(tree, result, citationController), renderFollowUpForm(result)],
    ],
    result.verdict && [
      "scores",
      "Scores",
      null,
      () => renderScoreChart(Object.entries(result.scores), citationController),
    ],
    result.messages?.length && [
      "transcript",
      "Transcript",
      null,
      () => renderTranscript(result.messages, citationController),
    ],
    result.deck_checks?.length && [
      "deck",
      "Deck",
      result.deck_checks.length,
      () => renderDeckChecks(result.deck_checks, citationController),
    ],
    ["coverage", "Coverage", null, () => renderCoverage(result)],
    ["conflicts", "Conflicts", result.conflicts.length, () => renderConflicts(result, citationController)],
    ["unread", "Unread", result.unread.length, () => renderUnreadPages(result)],
    ["rejected", "Rejected", result.rejected_claims.length, () => renderRejectedClaims(result)],
  ];
  setChildren(
    root,
    renderDescriptionList([
      ["Written by", result.author === "extractive" ? "No model: quoted passages" : result.author],
      ["Claims", result.claims.length],
      ["Sources", result.sources.length],
      ["Searches", result.usage.searches],
      ["Cost", formatCost(result.usage)],
    ]),
    result.run_config.imported && renderNotice("warn", IMPORT_NOTICE),
    result.outcome === "partial" &&
      renderNotice("warn", PARTIAL_NOTICE),
    isDebate && renderVerdictCard(result),
    renderTabs(tabs.filter(Boolean)),
    citationController.pane,
  );
  citationController.restoreFromUrl();
}

/**
 * Each of `tabs` is `[name, label, count, renderPanel]`. `name` is the value of the `tab` query parameter.
 */
function renderTabs(tabs) {
  const panel = h("div.panel", { role: "tabpanel" });
  const buttons = tabs.map(([name, label, count], index) =>
    h(
      "button",
      { type: "button", role: "tab", id: `tab-${name}`, onclick: () => selectTab(index) },
      label,
      count !== null && h("small", count),
    ),
  );

  function selectTab(index) {
    const [name, , , renderPanel] = tabs[index];
    buttons.forEach((tab, otherIndex) =>
      Object.assign(tab, { ariaSelected: otherIndex === index, tabIndex: otherIndex === index ? 0 : -1 }),
    );
    panel.setAttribute("aria-labelledby", buttons[index].id);
    setChildren(panel, renderPanel());
    setQueryParameters({ tab: index ? name : null });
  }

  function onkeydown(event) {
    const index = buttons.indexOf(event.target);
    const nextIndex = { ArrowLeft: index - 1, ArrowRight: (index + 1) % buttons.length, Home: 0, End: -1 }[
      event.key
    ];
    if (nextIndex === undefined) return;
    event.preventDefault();
    buttons.at(nextIndex).focus();
    buttons.at(nextIndex).click();
  }

  selectTab(
    Math.max(
      0,
      tabs.findIndex(([name]) => name === getQueryParameters().get("tab")),
    ),
  );
  return h(
    "div",
    h("div.tabs", { role: "tablist", "aria-label": "Parts of the result", onkeydown }, buttons),
    panel,
  );
}
