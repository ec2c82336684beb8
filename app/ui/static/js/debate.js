// A debate's verdict, its votes and the checks of its deck.

import { h, renderTable, renderUrl } from "./dom.js";
import { formatCount, renderStateBadge, renderVoteBadge } from "./format.js";
import { SUMMARY_SCORES, renderScoreChart } from "./scores.js";

const FIRMNESS_LABELS = { firm: "Firm", moderate: "Fairly firm", tentative: "Tentative" };
const DECK_STATE_ORDER = ["contradicted", "corroborated", "self_reported", "unknown"];

export const renderVerdictLabel = ({ verdict }) =>
  h("strong.verdict-label", { "data-verdict": verdict }, verdict ?? "No verdict");

export function describeDecision(result) {
  if (!result.verdict) return result.no_verdict_reason;
  const roundsText = result.rounds ? `after ${formatCount(result.rounds, "round")}` : "in a blind vote";
  const isJudged = result.messages.some(({ role }) => role === "judge");
  const methodText = isJudged
    ? "A judge ruled"
    : `${result.consensus_reached ? "Unanimous" : "By majority"} ${roundsText}`;
  return `${FIRMNESS_LABELS[result.firmness]}. ${methodText}.`;
}

export function renderVerdictCard(result) {
  const summaryScores = SUMMARY_SCORES.filter((name) => name in result.scores).map((name) => [
    name,
    result.scores[name],
  ]);
  return h(
    "section.card.verdict",
    { "aria-label": "Verdict" },
    h(
      "div",
      h("h2.label", "Verdict"),
      renderVerdictLabel(result),
      h("p", describeDecision(result)),
      result.self_reported_only && h("p.warn", "It rests on the company’s own word."),
      result.website && h("p", renderUrl(result.website)),
    ),
    summaryScores.length > 0 && h("div", h("h2.label", "Scores out of 10"), renderScoreChart(summaryScores)),
    renderVotes(result),
  );
}

function renderVotes({ messages, rounds }) {
  const turns = messages.filter(({ role }) => role !== "analyst");
  if (!turns.length) return null;
  const roundNumbers = Array.from({ length: rounds + 1 }, (_, round) => round);
  const rows = [...new Set(turns.map((turn) => turn.agent_name))].map((agent) => [
    agent.replace(/ Agent$/, ""),
    ...roundNumbers.map((round) => {
      const turn = turns.find((candidate) => candidate.agent_name === agent && candidate.round === round);
      return turn
        ? renderVoteBadge(turn.content.vote)
        : h("span.muted", { title: "Did not vote in this round" }, "–");
    }),
  ]);
  const firstRoundLabel = turns[0].role === "judge" ? "Ruling" : "Blind";
  return h(
    "div.votes",
    h("h2.label", "Votes by round"),
    renderTable(["Agent", ...roundNumbers.map((round) => round || firstRoundLabel)], rows),
  );
}

export function renderDeckChecks(checks, citationController) {
  const sorted = checks.toSorted(
    (left, right) => DECK_STATE_ORDER.indexOf(left.state) - DECK_STATE_ORDER.indexOf(right.state),
  );
  const rows = sorted.map(({ text, state, citations }) => [
    [text, citations.length > 0 && citationController.renderPassageMarker(citations, 0)],
    renderStateBadge(state),
    citations
      .slice(1)
      .map((citation, index) =>
        h("p", citation.quote, citationController.renderPassageMarker(citations, index + 1)),
      ),
  ]);
  return [
    h("p.muted", "What the deck says, set against other sources."),
    h("div.deck", renderTable(["The deck says", "State", "Other sources say"], rows)),
  ];
}
