// The debate transcript: the agents' analyses, then their turns by round.

import { h } from "./dom.js";
import { capitalizeText, renderVoteBadge } from "./format.js";
import { renderScoreChart } from "./scores.js";

const TOPIC_LABELS = {
  product_description: "Product",
  market: "Market",
  competitors: "Competitors",
  themes: "What people say",
  traction: "Traction",
  rounds: "Funding rounds",
  investors: "Investors",
  comparables: "Comparable companies",
  computed: "Computed figures",
};

function getStageLabel({ role, round }) {
  if (role === "debater") return round ? `Round ${round}` : "Blind votes";
  return role === "judge" ? "Ruling" : "Analyses";
}

export function renderTranscript(messages, citationController) {
  const renderClaim = (claim, prefix) =>
    h("li", prefix && h("em", `${prefix}: `), claim.text, citationController.renderMarkers(claim.citations));
  const renderTopic = (heading, items) => items.length > 0 && [h("h3", heading), h("ul.bullets", items)];

  function renderAnalysis({ agent_name: agent, content }) {
    const scores = Object.entries(content).filter(([name]) => name.endsWith("_score"));
    return h(
      "details.card.message",
      h("summary", h("strong", agent)),
      content.founder_profiles?.map(({ name, background }) =>
        renderTopic(
          name,
          background.map((claim) => renderClaim(claim)),
        ),
      ),
      Object.entries(TOPIC_LABELS).map(([name, heading]) =>
        renderTopic(
          heading,
          (content[name] ?? []).map((item) =>
            renderClaim(item.claim ?? item, item.name ?? capitalizeText(item.tone ?? "")),
          ),
        ),
      ),
      renderScoreChart(
        scores.map(([name, score]) => [name.replace(/_score$/, ""), score]),
        citationController,
      ),
    );
  }

  function renderTurn({ agent_name: agent, content }) {
    const getRebuttedAgent = (argument) => messages.find(({ id }) => id === argument.rebuts)?.agent_name;
    return h(
      "div.card.message",
      h("div.row", h("strong", agent), renderVoteBadge(content.vote)),
      h(
        "ul.bullets",
        content.arguments.map((argument) =>
          renderClaim(argument, getRebuttedAgent(argument) && `Answering ${getRebuttedAgent(argument)}`),
        ),
      ),
      content.changed_because.length > 0 &&
        h(
          "p.muted",
          "Changed its vote on this evidence:",
          citationController.renderMarkers(content.changed_because),
        ),
      content.ignored_change &&
        h("p.warn", "It tried to change its vote without citing evidence, so its earlier vote stands."),
      content.would_change && h("p.muted", `Would change its mind: ${content.would_change}`),
    );
  }

  return [...Map.groupBy(messages, getStageLabel)].map(([stage, group]) =>
    h(
      "section.stage",
      h("h2.label", stage),
      group.map((message) => (message.role === "analyst" ? renderAnalysis(message) : renderTurn(message))),
    ),
  );
}
