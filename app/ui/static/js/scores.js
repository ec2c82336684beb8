// Scores as bars from 0 to 10. An unknown score has no bar: it is not a zero.

import { h } from "./dom.js";
import { capitalizeText } from "./format.js";

export const SUMMARY_SCORES = ["overall", "founder_quality", "market_gap", "traction", "sentiment"];

export function formatScoreName(name) {
  const [metric, ...person] = name.split(":");
  return (
    [capitalizeText(metric.replaceAll("_", " ")), ...person].join(":") +
    (name === "bandwagon_risk" ? " (high is bad)" : "")
  );
}

export function renderScoreBar(name, score) {
  const value = score?.value ?? null;
  if (value === null) return h("span.score.unknown", h("span.track"), h("span.value", "unknown"));
  const filled = h("span", { class: name === "bandwagon_risk" && "risk" });
  filled.style.width = `${value * 10}%`;
  return h("span.score", h("span.track", filled), h("span.value", value.toFixed(1)));
}

/** `entries` are `[name, score]` pairs. With `citationController`, each score's rationale is rendered too. */
export function renderScoreChart(entries, citationController) {
  const renderRationale = (score) =>
    h(
      "dd.rationale",
      score.reason ?? score.formula ?? "No evidence.",
      citationController.renderMarkers(score.citations),
    );
  const renderRow = ([name, score]) =>
    h(
      "div",
      { class: SUMMARY_SCORES.includes(name) ? name : "subscore" },
      h("dt", formatScoreName(name)),
      h("dd", renderScoreBar(name, score)),
      citationController && renderRationale(score),
    );
  return h(
    "dl.chart",
    { "aria-label": "Scores out of 10", "data-detailed": Boolean(citationController) },
    entries.map(renderRow),
  );
}
