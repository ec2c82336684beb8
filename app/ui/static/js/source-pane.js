// The source pane: beside the report or, in a narrow viewport, a modal over it.

import { fetchJson, getRunPath } from "./api.js";
import { h, renderDescriptionList, renderNotice, renderUrl, setChildren } from "./dom.js";
import { formatDate, formatPages, formatTimestamp } from "./format.js";
import { renderSourceText } from "./source-text.js";

const CHECK_LABELS = {
  verbatim: "The source’s own wording",
  citations: "The cited passages exist",
  facts: "Its figures, dates, names and quotations are in them",
  model_support: "A model judged that they support it",
  recomputed: "Computed by code from the cited figures",
  judgement: "A model’s judgement, not a statement of the sources",
};
const NARROW_VIEWPORT = matchMedia("(max-width: 62rem)");

export function createSourcePane(runId, signal, onclose) {
  const node = h("dialog.source", { "aria-label": "Stored source", tabindex: -1, onclose });
  const closeButton = h("button", { type: "button", onclick: () => node.close() }, "Close");
  const heading = h("h2");
  const metadata = h("div.source-metadata");
  const reader = h("div.reader", { tabindex: 0, role: "region", "aria-label": "Stored text" });
  const sourceCache = new Map();
  let latestRequestId = 0;
  setChildren(node, h("header", heading, closeButton), metadata, reader);
  document.addEventListener(
    "keydown",
    ({ key }) => key === "Escape" && !document.querySelector(":modal") && node.close(),
    { signal },
  );

  /**
   * `selection` is `{claim, citationIndex, selectCitation, calculations, basis}`, the last two as rendered
   * nodes. Without it, the source opens at its start.
   */
  async function showSource(id, selection) {
    const requestId = ++latestRequestId;
    const citation = selection?.claim.citations[selection.citationIndex];
    if (!sourceCache.has(id)) {
      setChildren(heading, "Opening the source…");
      setChildren(metadata);
      setChildren(reader);
    }
    if (!node.open) node[NARROW_VIEWPORT.matches ? "showModal" : "show"]();
    try {
      if (!sourceCache.has(id))
        sourceCache.set(
          id,
          await fetchJson(`${getRunPath(runId)}/sources/${encodeURIComponent(id)}`, signal),
        );
    } catch (error) {
      if (requestId !== latestRequestId) return;
      setChildren(heading, "The source cannot be shown");
      setChildren(metadata, renderNotice("bad", error.message));
      setChildren(
        reader,
        citation && [h("p.label", "The quotation, as the result gives it"), h("div.text", citation.quote)],
      );
      return;
    }
    if (requestId !== latestRequestId) return;
    const source = sourceCache.get(id);
    setChildren(heading, source.number && h("span.number", source.number), source.title);
    setChildren(metadata, renderProvenance(source, citation), selection && renderClaim(selection));
    renderSourceText(reader, source.text, citation);
    reader.focus({ preventScroll: true });
  }

  return { node, showSource };
}

function describeOcr(source, citation) {
  if (citation) return citation.ocr && "This passage is from OCR, and may differ from the file";
  return source.ocr_pages && `Text from OCR on ${formatPages(source.ocr_pages)}`;
}

const renderProvenance = (source, citation) =>
  renderDescriptionList([
    ["Address", source.url && renderUrl(source.url)],
    ["File", source.filename],
    ["Page", citation?.page && `${citation.page}${source.pages ? ` of ${source.pages}` : ""}`],
    ["OCR", describeOcr(source, citation)],
    ["Not read", source.unread?.map(({ name }) => name).join("; ")],
    ["Section", citation?.section],
    ["Published", source.published_at ? formatDate(source.published_at) : "Undated"],
    ["Stored", formatTimestamp(source.retrieved_at)],
  ]);

function renderClaim({ claim, citationIndex, selectCitation, calculations, basis }) {
  const renderCitationButton = (_, index) =>
    h(
      "button.cite",
      {
        type: "button",
        "aria-label": `Passage ${index + 1}`,
        "aria-current": index === citationIndex && "true",
        onclick: () => selectCitation(index),
      },
      String.fromCharCode(97 + (index % 26)),
    );
  return h(
    "div.claim",
    h(
      "div.row.space-between",
      h("span.label", "Cited for"),
      claim.citations.length > 1 && h("small", "Its passages ", claim.citations.map(renderCitationButton)),
    ),
    h("p", claim.text ?? "A change of vote"),
    calculations
      ? h("div.claim-detail", h("span.label", "Calculation"), calculations)
      : claim.computation && h("p", h("code", claim.computation.formula)),
    basis &&
      h("div.claim-detail", h("span.label", "Rests on"), h("ul", basis.map((item) => h("li", item)))),
    claim.checks &&
      h(
        "ul.checks",
        { "aria-label": "Checks passed" },
        claim.checks.map((check) =>
          h("li", { class: check === "judgement" && "caveat" }, CHECK_LABELS[check] ?? check),
        ),
      ),
  );
}
