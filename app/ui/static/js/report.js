// Renders the report from the node tree that the server returns.

import { h, renderUrl } from "./dom.js";

/**
 * A node is a string, `{claim, pages, marks}` (citation markers), `{source}` (a source number), `{url}`,
 * `{calculation, children}` (an entry in the list of calculations) or `{tag, attributes, children}`.
 */
export function renderReport(tree, result, citationController) {
  function renderNode(node) {
    if (typeof node === "string") return node;
    if ("claim" in node) return citationController.renderMarkers(result.claims[node.claim].citations, node);
    if ("source" in node) return citationController.renderSourceMarker(node.source);
    if ("url" in node) return renderUrl(node.url);
    if ("calculation" in node)
      return h("li.calculation", h("b", node.calculation), h("div", node.children.map(renderNode)));
    const element = h(node.tag, node.attributes ?? {}, node.children.map(renderNode));
    return node.tag === "table" ? h("div.scroll-container", element) : element;
  }
  return h("article.report", tree.map(renderNode));
}

function* iterateNodes(nodes) {
  for (const node of nodes) {
    yield node;
    yield* iterateNodes(node.children ?? []);
  }
}

/** Returns a function that renders the calculations of the claim with an index, if `tree` lists any. */
export function createCalculationRenderer(tree) {
  const nodes = [...iterateNodes(tree)];
  const renderNode = (node) => (node.tag ? h(node.tag, node.children.map(renderNode)) : node);
  return (claimIndex) => {
    const mark = nodes.find((node) => node.claim === claimIndex)?.marks?.calculation;
    return mark && nodes.find((node) => node.calculation === mark).children.map(renderNode);
  };
}
