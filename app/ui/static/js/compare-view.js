// The comparison view: the results of two to four debates in one table.

import { fetchJson, getRunPath } from "./api.js";
import { describeDecision, renderVerdictLabel } from "./debate.js";
import { h, renderBadge, renderUrl, renderViewLink, setChildren } from "./dom.js";
import { capitalizeText, formatCount, renderStateBadge, renderVoteBadge } from "./format.js";
import { getQueryParameters, setTitle } from "./navigation.js";
import { SUMMARY_SCORES, formatScoreName, renderScoreBar } from "./scores.js";

export const [MIN_COMPARED_RUNS, MAX_COMPARED_RUNS] = [2, 4];
const COMPARED_SCORES = [...SUMMARY_SCORES, "complementarity", "defensibility", "bandwagon_risk"];

export const getComparePath = (ids) => `/compare?${new URLSearchParams([...ids].map((id) => ["run", id]))}`;

const renderPlaceholder = (text = "None") => h("span.muted", text);
const renderBullets = (texts) =>
  texts.length
    ? h(
        "ul.bullets",
        texts.map((text) => h("li", text)),
      )
    : renderPlaceholder();

function renderFinalVotes({ final_votes: votes }) {
  const rows = Object.entries(votes).map(([agent, vote]) =>
    h("div.row.space-between", agent, renderVoteBadge(vote)),
  );
  return rows.length ? rows : renderPlaceholder();
}

function renderDeckSummary({ deck_checks: checks }) {
  const states = [...Map.groupBy(checks, (check) => check.state)].sort(([left], [right]) =>
    left.localeCompare(right),
  );
  return states.length
    ? states.map(([state, group]) => h("div.row.space-between", renderStateBadge(state), group.length))
    : renderPlaceholder("No deck");
}

const ROWS = [
  ["Verdict", (result) => [renderVerdictLabel(result), h("p", describeDecision(result))]],
  ...COMPARED_SCORES.map((name) => [
    formatScoreName(name),
    (result) => renderScoreBar(name, result.scores[name]),
  ]),
  ["Final votes", renderFinalVotes],
  ["The deck’s claims", renderDeckSummary],
  [
    "Evidence",
    (result) => [
      h(
        "p",
        `${formatCount(result.sources.length, "source")}, ${formatCount(result.conflicts.length, "conflict")}`,
      ),
      result.self_reported_only && h("p.warn", "Only the company’s own word"),
      result.outcome !== "complete" && renderStateBadge(result.outcome),
    ],
  ],
  ["Verify first", (result) => renderBullets(result.verify_first)],
  ["Open questions", (result) => renderBullets(result.open_questions)],
  [
    "Judged on",
    ({ run_config: runConfig, author }) => [
      h(
        "p",
        `${capitalizeText(runConfig.risk_tolerance.replace("_", " "))}, ${author === "extractive" ? "no model" : author}`,
      ),
      runConfig.thesis && h("p.muted", runConfig.thesis),
    ],
  ],
];

export async function renderCompareView(root, signal) {
  const ids = [...new Set(getQueryParameters().getAll("run"))];
  if (ids.length < MIN_COMPARED_RUNS || ids.length > MAX_COMPARED_RUNS)
    throw new Error("Tick two to four companies in the history to compare them.");
  const results = await Promise.all(ids.map((id) => fetchJson(`${getRunPath(id)}/result`, signal)));
  if (results.some(({ kind }) => kind !== "debate")) throw new Error("Only companies can be compared.");
  setTitle(results.map((result) => result.run_config.company).join(", "));
  const headerCells = results.map(({ run_config: { company, imported }, website }, index) =>
    h(
      "th",
      { scope: "col" },
      renderViewLink(getRunPath(ids[index]), company),
      imported && renderBadge("Imported", "warn"),
      website && h("small", renderUrl(website)),
    ),
  );
  const rows = ROWS.map(([name, renderCell]) =>
    h(
      "tr",
      h("th", { scope: "row" }, name),
      results.map((result) => h("td", renderCell(result))),
    ),
  );
  const table = h(
    "table.compare",
    { "data-columns": ids.length },
    h("thead", h("tr", h("td"), headerCells)),
    h("tbody", rows),
  );
  setChildren(
    root,
    h(
      "div.column.column-wide.stack",
      h("h1", "Side by side"),
      h("div.scroll-container", { tabindex: 0 }, table),
    ),
  );
}
