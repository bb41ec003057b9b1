// What lies over the page, and so is in view however far that is scrolled: a question, and the news of a failure.

import { h, render } from "./dom.js";
import { button, grow } from "./parts.js";

const dialog = document.querySelector("dialog");
const toast = document.querySelector("#toast");
let answer;

// Resolves to whether the user has agreed.
export function ask(label, question, ...consequences) {
  withdraw();
  const answers = [button("Cancel", withdraw), button(label, () => close(true), { class: "primary" })];
  const text = consequences.map((each) => h("p", {}, each));
  render(dialog, h("div.stack", {}, h("h2", { id: "question" }, question), text, h("div.row", {}, grow, answers)));
  dialog.showModal();
  return new Promise((resolve) => (answer = resolve));
}

function close(isAgreed) {
  dialog.close();
  answer?.(isAgreed);
  answer = undefined;
}

export const withdraw = () => close(false);
dialog.onclose = () => dialog.open || withdraw();

// With no title, it takes away what was told.
export function tell(title, ...text) {
  const head = h(
    "div.row",
    {},
    h("h2.grow", {}, title),
    button("Dismiss", () => tell()),
  );
  render(
    toast,
    title &&
      h(
        "div.note.bad",
        { role: "alert" },
        head,
        text.map((each) => h("p", {}, each)),
      ),
  );
}
