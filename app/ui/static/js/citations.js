// Citation markers. The open citation is stored in the URL's query, so it can be shared.

import { h } from "./dom.js";
import { getQueryParameters, setQueryParameters } from "./navigation.js";
import { createCalculationRenderer } from "./report.js";
import { createSourcePane } from "./source-pane.js";

const MARK_TITLES = {
  calculation: "Calculation: show its formula",
  judgement: "Judgement: show what it rests on",
};

/** Yields each object in `value` that has citations. The order is stable, because URLs index into it. */
function* findCitedClaims(value) {
  if (!value || typeof value !== "object") return;
  for (const [name, child] of Object.entries(value)) {
    if (name === "citations" || name === "changed_because")
      yield { ...value, text: value.text ?? value.reason, citations: child };
    else yield* findCitedClaims(child);
  }
}

/** A no-break space keeps `markers` on the line of the preceding word. */
const attachMarkers = (markers) => h("span.citation-markers", "\u00a0", markers);

/** Creates the source pane of `result`, and the functions that render markers which open it. */
export function createCitationController(result, tree, signal) {
  const claims = [
    ...findCitedClaims([result.claims, result.conflicts, result.scores, result.deck_checks, result.messages]),
  ];
  const claimIndexes = new Map(claims.map((claim, claimIndex) => [claim.citations, claimIndex]));
  const sources = new Map(result.sources.map((source) => [source.id, source]));
  const pane = createSourcePane(result.id, signal, handlePaneClose);
  const renderCalculations = createCalculationRenderer(tree);
  let activeMarker = null;

  function setActiveMarker(marker) {
    activeMarker?.removeAttribute("aria-current");
    activeMarker = marker;
    activeMarker?.setAttribute("aria-current", "true");
  }

  function handlePaneClose() {
    activeMarker?.focus();
    setActiveMarker(null);
    setQueryParameters({ source: null, claim: null, passage: null });
  }

  function openPassage(claimIndex, citationIndex) {
    const claim = claims[claimIndex];
    setQueryParameters({ source: null, claim: claimIndex, passage: citationIndex || null });
    pane.showSource(claim.citations[citationIndex].source_id, {
      claim,
      citationIndex,
      selectCitation: (otherIndex) => openPassage(claimIndex, otherIndex),
      calculations: renderCalculations(claimIndex),
      basis: claim.basis?.map((index) => [claims[index].text, renderMarkers(claims[index].citations)]),
    });
  }

  function openSource(id) {
    setQueryParameters({ source: id, claim: null, passage: null });
    pane.showSource(id);
  }

  /** The marker opens `citations[citationIndex]`, or the start of the source if `citations` is omitted. */
  function renderMarker(
    sourceId,
    citations,
    citationIndex = citations?.findIndex((citation) => citation.source_id === sourceId),
  ) {
    const source = sources.get(sourceId);
    const claimIndex = claimIndexes.get(citations);
    const onclick = () => {
      // A marker in the pane is replaced when the pane updates, so it cannot regain the focus.
      if (!pane.node.contains(node)) setActiveMarker(node);
      if (citations) openPassage(claimIndex, citationIndex);
      else openSource(sourceId);
      node.scrollIntoView({ block: "nearest" });
    };
    const title = source
      ? `Source ${source.number}: ${source.title}`
      : "A source that the report does not cite";
    const node = h(
      "button.cite",
      {
        type: "button",
        title,
        "aria-label": title,
        "data-claim": claimIndex,
        "data-source": sourceId,
        onclick,
      },
      source?.number ?? "§",
    );
    return node;
  }

  function renderMark([kind, text], citations) {
    const onclick = () => {
      setActiveMarker(node);
      openPassage(claimIndexes.get(citations), 0);
    };
    const title = MARK_TITLES[kind];
    const attributes = { type: "button", title, "aria-label": title, disabled: !citations.length, onclick };
    const node = h("button.mark", attributes, text);
    return node;
  }

  /** `pages` maps source numbers to page labels, and `marks` maps claim kinds to their marks. */
  function renderMarkers(citations, { pages = {}, marks = {} } = {}) {
    const getSourceNumber = (id) => sources.get(id)?.number ?? sources.size + 1;
    const ids = [...new Set(citations.map((citation) => citation.source_id))].sort(
      (firstId, secondId) => getSourceNumber(firstId) - getSourceNumber(secondId),
    );
    const markers = ids.map((id, index) => {
      const pageLabel = pages[getSourceNumber(id)];
      const canWrap = pageLabel && index < ids.length - 1;
      return [renderMarker(id, citations), pageLabel && h("span.page", pageLabel), canWrap && h("wbr")];
    });
    return attachMarkers([markers, Object.entries(marks).map((mark) => renderMark(mark, citations))]);
  }

  return {
    pane: pane.node,
    renderSourceMarker: (id) => renderMarker(id),
    renderPassageMarker: (citations, citationIndex) =>
      attachMarkers(renderMarker(citations[citationIndex].source_id, citations, citationIndex)),
    renderMarkers,
    restoreFromUrl() {
      const query = getQueryParameters();
      const [claimIndex, citationIndex] = [Number(query.get("claim") ?? NaN), Number(query.get("passage"))];
      const citation = claims[claimIndex]?.citations[citationIndex];
      if (citation) {
        setActiveMarker(
          document.querySelector(
            `.cite[data-claim="${claimIndex}"][data-source="${CSS.escape(citation.source_id)}"]`,
          ),
        );
        openPassage(claimIndex, citationIndex);
        activeMarker?.scrollIntoView({ block: "nearest" });
      } else if (sources.has(query.get("source"))) openSource(query.get("source"));
    },
  };
}
