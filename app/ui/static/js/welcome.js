// Setup help: what works without an API key, and how to configure an LLM. Expanded until a run exists.

import { h } from "./dom.js";

const renderCode = (text) => h("code", text);

export const renderWelcome = (isFirstVisit) =>
  h(
    "details.welcome",
    { open: isFirstVisit },
    h("summary", "What works with no key, and how to add a model"),
    h(
      "div.pair",
      h(
        "section.stack",
        h("h2", "With no key"),
        h(
          "p",
          "Citewell reads your files and the pages that you name. By default it also searches Wikipedia for a question, and Hacker News for a company.",
        ),
        h(
          "p",
          "It answers with the best passages, word for word. A company gets a cited dossier, but no scores or verdict.",
        ),
      ),
      h(
        "section.stack",
        h("h2", "With a model"),
        h(
          "p",
          "Reports are written and checked sentence by sentence, and companies are debated. Put this in ",
          renderCode(".env"),
          " and restart the server:",
        ),
        h("pre", "CITEWELL_MODEL=openai:NAME\nOPENAI_API_KEY=your-key"),
        h(
          "p",
          renderCode("anthropic:"),
          ", ",
          renderCode("google:"),
          " and a local ",
          renderCode("ollama:"),
          " work too. To search the whole web, set ",
          renderCode("CITEWELL_TAVILY_API_KEY"),
          " or ",
          renderCode("CITEWELL_SEARXNG_BASE_URL"),
          ".",
        ),
      ),
    ),
  );
