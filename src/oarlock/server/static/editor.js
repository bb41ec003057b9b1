// A text area with line numbers, one of which may be marked.

import { h } from "./dom.js";

export function editor(text, markedLine, attributes) {
  const numbers = text.split("\n").map((_, at) => `${at + 1}\n`);
  const gutter = markedLine
    ? [
        numbers.slice(0, markedLine - 1).join(""),
        h("mark", {}, numbers[markedLine - 1]),
        numbers.slice(markedLine).join(""),
      ]
    : numbers.join("");
  const onscroll = ({ target }) => (target.previousSibling.scrollTop = target.scrollTop);
  return h(
    "div.editor",
    {},
    h("pre", { "aria-hidden": true }, gutter),
    h("textarea", { rows: 18, spellcheck: false, value: text, onscroll, ...attributes }),
  );
}

// Selects a line of the page's editor, and scrolls the editor to it.
export function selectLine(line) {
  const area = document.querySelector("textarea");
  const lines = area.value.split("\n");
  const start = lines.slice(0, line - 1).reduce((length, each) => length + each.length + 1, 0);
  area.focus({ preventScroll: true });
  area.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
  area.scrollTo(0, line * parseFloat(getComputedStyle(area).lineHeight) - area.clientHeight / 2);
}
