// The result's tabs for coverage, conflicts, unread pages and rejected claims.

import { h, renderEmptyState, renderTable, renderUrl } from "./dom.js";
import { formatDate, renderStateBadge } from "./format.js";

const renderIntro = (text) => h("p.muted", text);

export const renderCoverage = (result) => [
  renderIntro("Each question that the run set out to answer, and how it fared."),
  renderTable(
    ["Question", "State"],
    result.coverage.map(({ question, state, level }) => [
      question,
      renderStateBadge(level === "closest" ? level : state),
    ]),
  ),
  result.gaps.length > 0 && [
    h("h2", "Gaps"),
    h(
      "ul.bullets",
      result.gaps.map((gap) => h("li", gap.description)),
    ),
  ],
];

export function renderConflicts(result, citationController) {
  if (!result.conflicts.length) return renderEmptyState("No disagreement between sources was noticed.");
  const renderSide = (claim) => {
    const source = result.sources.find(({ id }) => id === claim.citations[0]?.source_id);
    const origin =
      source &&
      h("small", `${source.title} · ${source.published_at ? formatDate(source.published_at) : "undated"}`);
    return h("div", h("p.prose", claim.text, citationController.renderMarkers(claim.citations)), origin);
  };
  return [
    renderIntro("Where sources disagree, every side is kept."),
    result.conflicts.map(({ claims }) => h("div.card.conflict", claims.map(renderSide))),
  ];
}

export function renderUnreadPages(result) {
  if (!result.unread.length) return renderEmptyState("No page or file failed to be read.");
  const rows = result.unread.map(({ url, reason }) => [renderUrl(url), reason]);
  return [
    renderIntro("These pages and files could not be read, wholly or in part."),
    renderTable(["Source", "Why"], rows),
  ];
}

export function renderRejectedClaims(result) {
  if (!result.rejected_claims.length) return renderEmptyState("No claim was rejected.");
  const rows = result.rejected_claims.map(({ text, reason }) => [text, reason]);
  return [
    renderIntro("The model wrote these, but they failed a check and were kept out of the report."),
    renderTable(["Claim", "Why"], rows),
  ];
}
