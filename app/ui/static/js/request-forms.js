// Form fields for research and debate requests. Each control is named after its API field.

import { renderCheckbox, renderField, renderSelect } from "./controls.js";
import { h } from "./dom.js";

const LIST_SEPARATORS = { urls: /\s+/, include_domains: /[\s,]+/, exclude_domains: /[\s,]+/ };

const renderInput = (name, attributes) => h("input", { name, autocomplete: "off", ...attributes });
const renderNumberInput = (name, min, max, placeholder) =>
  renderInput(name, { type: "number", min, max, placeholder });
const renderTextarea = (name, attributes) => h("textarea", { name, rows: 2, ...attributes });
const renderFullWidth = (node) => h("div.wide", node);

const renderBudgetField = () =>
  renderField(
    "Budget in dollars",
    renderInput("usd", { type: "number", min: 0.01, step: "any", placeholder: "No limit" }),
  );
const renderUrlsField = () =>
  renderFullWidth(
    renderField("Pages to read", renderTextarea("urls", { placeholder: "One address on each line" })),
  );

export const FORMS = {
  research: {
    title: "What do you need to know?",
    subtitle: "Every claim in the report opens the passage that it rests on.",
    path: "/research",
    submitLabel: "Start research",
    renderMainFields: () =>
      h("textarea.question", {
        name: "question",
        rows: 3,
        required: true,
        "aria-label": "Question",
        placeholder: "Ask about the web, your documents, or both",
      }),
    renderOptions: () => [
      renderField(
        "Depth",
        renderSelect({ name: "depth" }, { standard: "Standard", quick: "Quick", deep: "Deep" }),
      ),
      renderField("Most words", renderNumberInput("max_words", 50, 10000, "1200")),
      renderField("Most sources", renderNumberInput("max_sources", 1, 500, "20")),
      renderField("Published after", renderInput("published_after", { type: "date" })),
      renderField("Published before", renderInput("published_before", { type: "date" })),
      renderBudgetField(),
      renderFullWidth(
        renderField(
          "Instructions",
          renderTextarea("instructions"),
          "The report’s audience and form. Needs a model.",
        ),
      ),
      renderUrlsField(),
      h(
        "div.wide.pair",
        renderField(
          "Only these domains",
          renderInput("include_domains", { placeholder: "example.org, example.com" }),
        ),
        renderField("Never these domains", renderInput("exclude_domains")),
      ),
      renderFullWidth(renderCheckbox("Let me approve or edit the plan first", { name: "approve_plan" })),
    ],
  },
  debate: {
    title: "Which company is on the table?",
    subtitle: "Three agents weigh the evidence and debate to a GO or NOGO memo.",
    path: "/debates",
    submitLabel: "Start assessment",
    renderMainFields: () => [
      h(
        "div.fields",
        renderField("Company", renderInput("company", { required: true })),
        renderField("Website", renderInput("website", { inputmode: "url", placeholder: "Optional" })),
        renderField("Sector", renderInput("sector", { placeholder: "Optional" })),
      ),
      renderField(
        "Your thesis",
        renderTextarea("thesis", { placeholder: "What the fund invests in, and what it avoids" }),
      ),
    ],
    renderOptions: () => [
      renderField(
        "Stance",
        renderSelect(
          { name: "risk_tolerance" },
          { risk_neutral: "Risk neutral", risk_averse: "Risk averse" },
        ),
      ),
      renderField(
        "Decided by",
        renderSelect({ name: "mode" }, { debate: "A debate", judge: "A judge alone" }),
      ),
      renderField("Most rounds", renderNumberInput("max_rounds", 1, 10, "3")),
      renderBudgetField(),
      renderUrlsField(),
      renderFullWidth(
        renderCheckbox("Ask me if several companies have this name", { name: "interactive", checked: true }),
      ),
    ],
  },
};

/** Empty fields are left out, so that the server's defaults apply. */
export function buildRequest(form) {
  const values = {};
  for (const { name, type, value, checked } of form.elements) {
    if (!name) continue;
    if (type === "checkbox") values[name] = checked;
    else if (!value.trim()) continue;
    else if (type === "number") values[name] = Number(value);
    else values[name] = name in LIST_SEPARATORS ? value.split(LIST_SEPARATORS[name]).filter(Boolean) : value;
  }
  const { usd, ...request } = values;
  return usd ? { ...request, budget: { usd } } : request;
}
