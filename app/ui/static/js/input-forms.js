// Forms for user input on a run: company selection, plan approval, failure recovery and follow-up.

import { getRunPath, postRequest } from "./api.js";
import { createHandler, renderButton, renderCheckbox, renderField, renderSubmitButton } from "./controls.js";
import { h, renderNotice, renderUrl, setChildren } from "./dom.js";
import { createDraftStore, persistForm } from "./drafts.js";
import { navigateTo, refreshView } from "./navigation.js";
import { buildRequest } from "./request-forms.js";

const MAX_PLAN_QUESTIONS = 12;

const renderCompanyPicker = (options, onSelect) =>
  h(
    "section.card.stack",
    h("h2", "Which company do you mean?"),
    h(
      "ul.candidates",
      options.map((option) =>
        h(
          "li",
          h("div", h("strong", option.name), renderUrl(option.website), h("p", option.description)),
          renderButton("This one", () => onSelect(option.website), {
            "aria-label": `Choose ${option.website}`,
          }),
        ),
      ),
    ),
  );

export function renderInputForm({ id, input_request: { kind, options } }) {
  const submitInput = async (body) => {
    await postRequest(`${getRunPath(id)}/input`, body);
    refreshView();
  };
  return kind === "choose_company"
    ? renderCompanyPicker(options, (option) => submitInput({ option }))
    : renderPlanForm(id, options, submitInput);
}

export function renderFailure({ error }, request) {
  if (error.candidates) {
    return renderCompanyPicker(error.candidates, async (website) =>
      navigateTo(getRunPath((await postRequest("/debates", { ...request, website })).id)),
    );
  }
  const advice = error.retryable ? "Resuming may be enough." : "Mend the cause, then resume.";
  return renderNotice(
    "bad",
    h("strong", error.message),
    h("p", `${advice} What was already paid for is kept. `, h("code", error.code)),
  );
}

function renderPlanForm(id, proposedPlan, submitInput) {
  const draft = createDraftStore(`plan:${id}`);
  const plan = draft.load() ?? structuredClone(proposedPlan);
  const list = h("ol.plan");
  const addButton = renderButton("Add a question", () =>
    updatePlan(() => plan.push({ question: "", query: null })),
  );

  function renderRow(search, index) {
    const renderTextInput = (name, attributes) => {
      const oninput = ({ target }) => {
        search[name] = target.value.trim() || null;
        draft.save(plan);
      };
      return h("input", { value: search[name], oninput, ...attributes });
    };
    const removeQuestion = () => updatePlan(() => plan.splice(index, 1));
    return h(
      "li",
      renderField("Question", renderTextInput("question", { required: true })),
      renderField("Search for", renderTextInput("query", { placeholder: "The question itself" })),
      renderButton("Remove", removeQuestion, {
        class: "plain",
        disabled: plan.length === 1,
        "aria-label": `Remove question ${index + 1}`,
      }),
    );
  }

  function renderPlan() {
    setChildren(list, plan.map(renderRow));
    addButton.disabled = plan.length >= MAX_PLAN_QUESTIONS;
  }

  function updatePlan(applyChange) {
    applyChange();
    draft.save(plan);
    renderPlan();
    list.lastChild.querySelector("input").focus();
  }

  async function approvePlan() {
    await submitInput(JSON.stringify(plan) === JSON.stringify(proposedPlan) ? { approve: true } : { plan });
    draft.clear();
  }

  renderPlan();
  const heading = [
    h("h2", "Approve the plan"),
    h("p.muted", "Change, add or remove questions before the searching starts."),
  ];
  return h(
    "form.card.stack",
    { onsubmit: createHandler(approvePlan) },
    heading,
    list,
    h("div.row.space-between", addButton, renderSubmitButton("Approve and go on")),
  );
}

export function renderFollowUpForm({ id, run_config: parentConfig }) {
  const startFollowUp = async () => {
    const status = await postRequest("/research", { ...buildRequest(form), follow_up_of: id });
    draft.clear();
    navigateTo(getRunPath(status.id));
  };
  const form = h(
    "form.card.stack.follow-up",
    { onsubmit: createHandler(startFollowUp) },
    renderField(
      "Ask a follow-up question",
      h("textarea", { name: "question", rows: 2, required: true }),
      "It starts from this run’s sources, and pays only for what is new.",
    ),
    h(
      "div.row.space-between",
      renderCheckbox("Search the web too", { name: "web", checked: parentConfig.web }),
      renderSubmitButton("Ask"),
    ),
  );
  const draft = persistForm(form, `follow-up:${id}`);
  return form;
}
