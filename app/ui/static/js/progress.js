// The phase, counters and cost of an unfinished run.

import { h, renderDescriptionList } from "./dom.js";
import { formatCost } from "./format.js";

const GATHER_STAGE = ["Gather", { gather: "Searching and reading" }];
const FINAL_STAGES = [
  ["Write", { write: "Writing" }],
  ["Verify", { verify: "Checking each claim against its passages" }],
];
const STAGES = {
  research: [
    ["Plan", { plan: "Planning the searches" }],
    GATHER_STAGE,
    ["Analyse", { analyse: "Weighing what was found", refine: "Searching for what is missing" }],
    ...FINAL_STAGES,
  ],
  debate: [
    ["Identify", { identify: "Telling the company from its namesakes" }],
    GATHER_STAGE,
    ["Analyse", { analyse: "Analysing the team, the market, opinion and the figures" }],
    ["Decide", { vote: "Voting blind", debate: "Debating", judge: "The judge is ruling" }],
    ...FINAL_STAGES,
  ],
};
const INACTIVE_STATUS_LABELS = {
  queued: "Waiting to start",
  awaiting_input: "Waiting for your answer",
  failed: "Stopped",
  cancelled: "Stopped",
};

export function renderProgress({ kind, status, phase, iteration, progress: counts, usage }) {
  const currentIndex = STAGES[kind].findIndex(([, phases]) => phase in phases);
  const stages = STAGES[kind].map(([name], index) =>
    h(
      "li",
      { class: index < currentIndex && "done", "aria-current": index === currentIndex && "step" },
      name,
    ),
  );
  const round = iteration > 1 || phase === "debate" ? `, round ${iteration}` : "";
  return [
    h(
      "p.phase-label",
      INACTIVE_STATUS_LABELS[status] ?? `${STAGES[kind][currentIndex]?.[1][phase] ?? "Starting"}${round}…`,
    ),
    h("ol.stages", { "data-status": status }, stages),
    renderDescriptionList([
      ["Searches", counts.searches],
      ["Sources", counts.sources],
      ["Findings", counts.findings],
      ["Gaps", counts.gaps],
      ["Model calls", usage.model_calls],
      ["Tokens", (usage.input_tokens + usage.output_tokens).toLocaleString("en")],
      ["Cost", formatCost(usage)],
    ]),
  ];
}
