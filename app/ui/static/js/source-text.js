// Renders a source's text with the cited span highlighted. Long text is rendered in chunks, on demand.

import { h, renderNotice, setChildren } from "./dom.js";

const CHUNK_LENGTH = 30_000;

/** Returns the UTF-16 index that is `codePoints` after `index`. The API's spans count code points. */
function advanceByCodePoints(text, index, codePoints) {
  for (let remaining = codePoints; remaining > 0 && index < text.length; remaining--)
    index += text.codePointAt(index) > 0xffff ? 2 : 1;
  return index;
}

/** Clamps `index` to `text`, moving it back if it would split a surrogate pair. */
function clampToCodePoint(text, index) {
  const clampedIndex = Math.min(Math.max(index, 0), text.length);
  return text.codePointAt(clampedIndex - 1) > 0xffff ? clampedIndex - 1 : clampedIndex;
}

export function renderSourceText(reader, text, citation) {
  const start = advanceByCodePoints(text, 0, citation?.start ?? 0);
  const end = advanceByCodePoints(text, start, citation ? citation.end - citation.start : 0);
  const mark = citation && h("mark", text.slice(start, end));
  const [before, after] = [new Text(), new Text()];
  let [visibleStart, visibleEnd] = [start, end];

  const earlierButton = h("button", { type: "button", onclick: showEarlierText }, "Show earlier text");
  const laterButton = h("button", { type: "button", onclick: showLaterText }, "Show later text");

  function showEarlierText() {
    const fromBottom = reader.scrollHeight - reader.scrollTop;
    visibleStart = clampToCodePoint(text, visibleStart - CHUNK_LENGTH);
    before.data = text.slice(visibleStart, start);
    earlierButton.hidden = visibleStart === 0;
    reader.scrollTop = reader.scrollHeight - fromBottom;
  }

  function showLaterText() {
    visibleEnd = clampToCodePoint(text, visibleEnd + CHUNK_LENGTH);
    after.data = text.slice(end, visibleEnd);
    laterButton.hidden = visibleEnd === text.length;
  }

  const isMismatch = citation && mark.textContent !== citation.quote;
  setChildren(
    reader,
    earlierButton,
    h(
      "div.text",
      before,
      isMismatch && renderNotice("bad", "The stored text differs from the quotation."),
      mark,
      after,
    ),
    laterButton,
  );
  showEarlierText();
  showLaterText();
  reader.scrollTop = mark ? mark.offsetTop - Math.max(48, (reader.clientHeight - mark.offsetHeight) / 3) : 0;
}
