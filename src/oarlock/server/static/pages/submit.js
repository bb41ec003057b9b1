import { call, enc } from "../api.js";
import { h } from "../dom.js";
import { button, grow } from "../parts.js";

const EXAMPLE = `version: 1
name: hello
kind: pytorchjob
command: for epoch in 1 2 3 4 5; do echo "epoch=$epoch loss=$((60 / epoch))"; sleep 1; done
roles:
  master: {replicas: 1}
  worker: {replicas: 2}
`;

// Kept while other pages are visited, but not stored: it may hold secrets.
const form = { text: "", replace: false };

export function submitPage(visit) {
  let outcome = {};
  const editor = () => document.querySelector("textarea");
  const linkTo = (made) => (made.is_cron ? "#/schedules" : `#/jobs/${enc(made.name)}`);

  function change(fields) {
    Object.assign(form, fields);
    outcome = outcome.busy ? outcome : {};
    visit.draw();
  }

  async function send(dryRun) {
    if (outcome.busy) return;
    outcome = { busy: true };
    visit.draw();
    outcome = await call("POST", "jobs", { ...form, dry_run: dryRun }).catch((error) => ({ error }));
    if (outcome.made?.length === 1 && !outcome.notices.length) location.hash = linkTo(outcome.made[0]);
    visit.draw();
    if (outcome.error?.line) selectLine(outcome.error.line);
  }

  function selectLine(line) {
    const lines = form.text.split("\n");
    const start = lines.slice(0, line - 1).reduce((length, each) => length + each.length + 1, 0);
    editor()?.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
    editor()?.focus();
  }

  function report({ error, made, notices }) {
    if (error)
      return h(
        "div.note.bad",
        { id: "fault", role: "alert" },
        h("h2", {}, error.line ? `Line ${error.line}` : "It was not submitted"),
        h("pre.wrapped", {}, error.message.replace("add --replace", "tick Replace").replace(/^is /, "This is ")),
      );
    if (!made) return;
    const links = made.map((each) =>
      h("p", {}, h("a", { href: linkTo(each) }, each.name), ` went to ${each.location}.`),
    );
    return h(
      "div.note.good",
      { role: "status" },
      h("h2", {}, made.length ? "Submitted" : "The file is fine"),
      links,
      notices.map((notice) => h("p", {}, notice)),
    );
  }

  return () => [
    h("h1", {}, "Submit"),
    h(
      "p.faint",
      {},
      "Paste a job file, a Kubeflow or Spark manifest, or a Submarine spec. Relative paths start at the folder that the server runs in.",
    ),
    h("textarea", {
      "aria-label": "File",
      "aria-invalid": Boolean(outcome.error),
      "aria-describedby": "fault",
      rows: 18,
      spellcheck: false,
      value: form.text,
      oninput: (event) => change({ text: event.target.value }),
      onkeydown: (event) => void (event.key === "Enter" && (event.ctrlKey || event.metaKey) && send(false)),
    }),
    report(outcome),
    h(
      "div.row",
      {},
      button("Submit", () => send(false), { class: "primary", disabled: Boolean(outcome.busy), title: "Ctrl+Enter" }),
      button("Check", () => send(true), { disabled: Boolean(outcome.busy) }),
      h(
        "label",
        {},
        h("input", {
          type: "checkbox",
          checked: form.replace,
          onchange: (event) => change({ replace: event.target.checked }),
        }),
        " Replace one of the same name",
      ),
      grow,
      !form.text && button("Fill in an example", () => change({ text: EXAMPLE })),
    ),
  ];
}
