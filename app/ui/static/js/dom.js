// DOM construction. Strings always become text nodes, so they are never parsed as markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "rect", "line", "circle", "text", "title"]);

const flattenChildren = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/**
 * Creates an element, as in hyperscript: `h("p.note", {title, onclick}, ...children)`. Attributes are
 * optional.
 */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag) ? document.createElementNS(SVG_NAMESPACE, tag) : document.createElement(tag);
  node.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  return setChildren(node, children);
}

export function setChildren(node, ...children) {
  node.replaceChildren(...flattenChildren(children));
  return node;
}

/** Renders `url` as a link if its scheme is http or https, and otherwise as text. */
export function renderUrl(url, text = url) {
  return /^https?:\/\//i.test(url)
    ? h("a.url", { href: url, target: "_blank", rel: "noopener noreferrer" }, text)
    : h("span.url", text);
}

/** Renders a link that the client-side router handles. */
export const renderViewLink = (href, ...children) => h("a", { href, "data-view": true }, children);

export const renderBadge = (text, tone = "neutral") => h("span.badge", { "data-tone": tone }, text);

export const renderNotice = (tone, ...children) => h("div.notice", { "data-tone": tone }, children);

export const renderEmptyState = (text) => h("p.empty", text);

/** `rows` is an array of arrays of cells. A wide table scrolls horizontally in its container. */
export function renderTable(columns, rows) {
  const headerRow = h(
    "tr",
    columns.map((column) => h("th", { scope: "col" }, column)),
  );
  const bodyRows = rows.map((cells) =>
    h(
      "tr",
      cells.map((cell) => h("td", cell)),
    ),
  );
  return h("div.scroll-container", h("table", h("thead", headerRow), h("tbody", bodyRows)));
}

/** Renders `[name, value]` pairs, omitting those with an empty value. */
export function renderDescriptionList(pairs) {
  const nonEmptyPairs = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl.description-list",
    nonEmptyPairs.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}
