// What several pages show.

import { enc } from "./api.js";
import { h } from "./dom.js";
import { capital, clock, relative } from "./format.js";

export const badge = (state) => h("span.state", { class: state.toLowerCase() }, capital(state));
export const jobLink = (name) => h("a", { href: `#/jobs/${enc(name)}` }, name);
export const modelLink = (reference) => h("a", { href: `#/models/${enc(reference.split(":")[0])}` }, reference);
export const reason = (text) => h("span.reason", { title: text }, text);
export const when = (moment) => h("time", { title: clock(moment) }, relative(moment));
export const grow = h("span.grow");
export const empty = (title, ...more) =>
  h(
    "div.empty",
    {},
    h("strong", {}, title),
    more.map((each) => h("p", {}, each)),
  );
export const quiet = (...text) => h("div.empty.small", {}, h("p", {}, text));
export const problem = (error) => error && h("div.note.bad.problem", { role: "alert" }, error.message);

export function card(title, tools, ...content) {
  return h(
    "section.card",
    { key: title, "aria-label": title },
    h("header.row", {}, h("h2", {}, title), grow, tools),
    content,
  );
}

// What a feed has, under its error if it has one too.
export function loaded(feed, view) {
  if (feed.data !== undefined) return [problem(feed.error), view(feed.data)];
  return problem(feed.error) || h("div.empty.small", { role: "status" }, "Loading…");
}

// Each row is its key, then its cells.
export function table(header, rows) {
  const head = h(
    "thead",
    {},
    h(
      "tr",
      {},
      header.map((name) => h("th", { scope: "col" }, name)),
    ),
  );
  const body = rows.map(([key, ...cells]) =>
    h(
      "tr",
      { key },
      cells.map((cell) => h("td", {}, cell)),
    ),
  );
  return h("div.scroll", {}, h("table", {}, head, h("tbody", {}, body)));
}

export function facts(values) {
  const given = Object.entries(values).filter(([, value]) => value);
  return h(
    "dl.facts.padded",
    {},
    given.map(([name, value]) => h("div", { key: name }, h("dt", {}, name), h("dd", {}, value))),
  );
}

// A labelled line of text. `enter` is called for the Enter key.
export function field(label, value, change, { enter, ...attributes } = {}) {
  const oninput = (event) => change(event.target.value);
  const onkeydown = (event) => void (event.key === "Enter" && !event.repeat && enter?.(event));
  const plain = { type: "text", autocomplete: "off", spellcheck: "false" };
  return h(
    "label.field",
    { key: label },
    h("span.faint", {}, label),
    h("input", { ...plain, ...attributes, value, oninput, onkeydown }),
  );
}

export function select(label, value, options, onchange) {
  const attributes = { key: label, "aria-label": label, value, onchange: (event) => onchange(event.target.value) };
  return h(
    "select",
    attributes,
    options.map(([each, text]) => h("option", { value: each }, text)),
  );
}

// It stays focusable while it is disabled, so that a keyboard does not lose its place. Unless it `repeats`, a double
// click or a held key presses it once, since the second press would hit whatever the first one has put in its place.
export function button(label, press, { disabled = false, repeats = false, ...attributes } = {}) {
  const onclick = (event) => void (disabled || (event.detail > 1 && !repeats) || press());
  const onkeydown = (event) => void (event.key === "Enter" && event.repeat && !repeats && event.preventDefault());
  return h("button.button", { key: label, ...attributes, "aria-disabled": disabled, onclick, onkeydown }, label);
}
