// Formats states, counts, dates and costs for display.

import { renderBadge } from "./dom.js";

const STATE_BADGES = {
  queued: ["Queued", "busy"],
  running: ["Running", "busy"],
  awaiting_input: ["Needs your answer", "warn"],
  failed: ["Failed", "bad"],
  cancelled: ["Cancelled", "neutral"],
  complete: ["Complete", "good"],
  partial: ["Partial", "warn"],
  no_evidence: ["No evidence", "neutral"],
  found: ["Found", "good"],
  disputed: ["Disputed", "warn"],
  closest: ["Closest passages only", "warn"],
  nothing_found: ["Nothing found", "neutral"],
  source_failed: ["Source failed", "bad"],
  not_reached: ["Not reached", "warn"],
  corroborated: ["Corroborated", "good"],
  contradicted: ["Contradicted", "bad"],
  self_reported: ["Self-reported", "warn"],
  unknown: ["Unknown", "neutral"],
  GO: ["GO", "good"],
  NOGO: ["NOGO", "bad"],
};

export const KIND_LABELS = { research: "Research", debate: "Company" };

export const renderStateBadge = (state) => renderBadge(...(STATE_BADGES[state] ?? [state]));

export const renderRunBadge = (status) => renderStateBadge(status.outcome ?? status.status);

export const renderVoteBadge = (vote) => (vote ? renderStateBadge(vote) : renderBadge("Abstained"));

export const capitalizeText = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const formatTimestamp = (timestamp) =>
  new Date(timestamp).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

/** Formats in UTC, because converting a date to the local time zone could change the day. */
export const formatDate = (date) =>
  new Date(date).toLocaleDateString(undefined, { dateStyle: "medium", timeZone: "UTC" });

export function formatCost({ cost_usd: dollars, model_calls: llmCallCount }) {
  if (dollars === null) return llmCallCount ? "unknown" : "$0.00";
  if (dollars > 0 && dollars < 0.0001) return "under $0.0001";
  return `$${dollars.toFixed(dollars > 0 && dollars < 0.1 ? 4 : 2)}`;
}

/** Formats ascending page numbers, as in "page 2" or "pages 2, 5–9". */
export function formatPages(pages) {
  const starts = pages.filter((page, index) => pages[index - 1] !== page - 1);
  const ends = pages.filter((page, index) => pages[index + 1] !== page + 1);
  const ranges = starts.map((start, index) => (start === ends[index] ? start : `${start}–${ends[index]}`));
  return `${pages.length > 1 ? "pages" : "page"} ${ranges.join(", ")}`;
}
