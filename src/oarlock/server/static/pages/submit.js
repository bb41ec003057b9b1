import { call, enc, intend } from "../api.js";
import { h } from "../dom.js";
import { editor, selectLine } from "../editor.js";
import { relative } from "../format.js";
import { ask, tell } from "../overlays.js";
import { button, grow } from "../parts.js";
import { recall, store } from "../stored.js";

const EXAMPLE = `version: 1
name: hello
kind: pytorchjob
command: for epoch in 1 2 3 4 5; do echo "epoch=$epoch loss=$((60 / epoch))"; sleep 1; done
roles:
  master: {replicas: 1}
  worker: {replicas: 2}
`;

// These outlast a visit, since an answer may come while the user is on another page.
const form = { text: recall("draft") ?? "", replace: false };
let unanswered = recall("unanswered"); // The `intent` and `body` of a submission that was sent, until its answer comes.
let outcome = {}; // What became of a `text`. Unless it was submitted, that is shown only beside the same text.
let isBusy = false;
let visit;

const linkTo = (made) => (made.is_cron ? "#/schedules" : `#/jobs/${enc(made.name)}`);
const paragraphs = (lines = []) => lines.map((line) => h("p", {}, line));
const current = () => (outcome.text === form.text || outcome.made?.length ? outcome : {});
const isSubmitted = () => outcome.text === form.text && outcome.made?.length > 0;
const setUnanswered = (value) => store("unanswered", (unanswered = value));

export function submitPage(opened) {
  visit = opened;
  if (outcome.wasSeen) outcome = {};
  return view;
}

function change(fields) {
  Object.assign(form, fields);
  store("draft", form.text);
  outcome = {};
  visit.draw();
}

// Does `work` on the form as it is now, and shows what came of it.
async function run(work) {
  if (isBusy) return;
  const given = { ...form };
  [isBusy, outcome] = [true, {}];
  visit.draw();
  outcome = { ...(await work(given).catch((error) => ({ error }))), text: given.text };
  isBusy = false;
  const { error, made, notices } = outcome;
  if (!visit.isCurrent || form.text !== given.text) {
    if (error) tell(heading(outcome), error.message);
    return visit.draw();
  }
  visit.draw();
  if (made?.length === 1 && !notices.length) location.hash = linkTo(made[0]);
  if (error?.line) selectLine(error.line);
  document.querySelector("#outcome").scrollIntoView({ block: "nearest" });
}

const check = (given) => call("POST", "jobs", { ...given, dry_run: true });
const checkOnly = (given) => check(given).catch((error) => ({ error, isCheck: true }));

async function submit(given) {
  const earlier = unanswered?.body.text === given.text ? unanswered : undefined;
  const body = earlier?.body ?? (await agreedBody(given));
  if (!body) return {};
  let intent;
  try {
    intent = await intend(earlier?.intent);
  } catch (error) {
    if (error.isForgotten) setUnanswered(undefined);
    return { error, isUnknown: Boolean(earlier) };
  }
  setUnanswered({ intent, body });
  try {
    const answer = await call("POST", "jobs", { ...body, key: intent.key });
    setUnanswered(undefined);
    form.replace = false;
    if (form.text === given.text) store("draft", undefined); // It may hold secrets, and is no longer a draft.
    return answer;
  } catch (error) {
    if (!error.isLost) setUnanswered(undefined);
    return { error, isUnknown: error.isLost, mayBePartial: error.status === 502 || error.notices?.length > 0 };
  }
}

// The request for a file, once the user has agreed to all that it replaces.
async function agreedBody(given) {
  const { text, replace } = given;
  const doomed = replace ? (await check(given)).would_replace : [];
  if (!doomed.length) return { text };
  if (!visit.isCurrent) throw new Error("It would replace something, and you left the page before you were asked.");
  const question = `Replace ${doomed.length === 1 ? doomed[0].name : `these ${doomed.length}`}?`;
  if (await ask("Replace", question, ...doomed.map(consequence)))
    return { text, replace, replace_only: doomed.map((each) => each.uid) };
}

function consequence({ name, location, is_cron: isCron, state, created_at: createdAt }) {
  const which = `${name} on ${location}, submitted ${relative(createdAt)},`;
  return isCron
    ? `The schedule ${which} will be replaced. Its runs stay.`
    : `The ${state.toLowerCase()} job ${which} will be deleted with its logs and output.`;
}

function heading({ error, isUnknown, isCheck, mayBePartial }) {
  if (isUnknown) return "It is not known whether it was submitted";
  if (error.line) return `Line ${error.line}`;
  return isCheck ? "The check failed" : mayBePartial ? "The submission failed" : "It was not submitted";
}

function report(shown) {
  const { error, made, notices, would_replace: doomed } = shown;
  shown.wasSeen = true;
  if (shown.isUnknown) return unknown(error);
  if (error)
    return h(
      "div.note.bad",
      { id: "fault", role: "alert" },
      h("h2", {}, heading(shown)),
      h("pre.wrapped", {}, error.message.replace("add --replace", "tick Replace").replace(/^is /, "This is ")),
      paragraphs(error.notices),
      error.status === 502 && shown.mayBePartial && h("p", {}, "Look at the jobs, in case the backend kept it."),
    );
  if (!made) return;
  return h(
    "div.note",
    { class: doomed.length ? undefined : "good", role: "status" },
    h("h2", {}, made.length ? "Submitted" : `The file is fine${doomed.length ? ", but its name is in use" : ""}`),
    made.map((each) => h("p", {}, h("a", { href: linkTo(each) }, each.name), ` went to ${each.location}.`)),
    paragraphs([...doomed.map(consequence), ...notices]),
    isSubmitted() &&
      h(
        "div",
        {},
        button("Submit it again", () => run(submit)),
      ),
  );
}

function unknown(error) {
  const advice =
    unanswered?.body.text === form.text
      ? "Press Submit again to find out. That makes no second job."
      : "That was the file before you changed it. Look at the jobs before you submit this one.";
  return h(
    "div.note",
    { role: "alert" },
    h("h2", {}, heading({ isUnknown: true })),
    paragraphs([error?.message ?? "No answer came.", ...(unanswered ? [advice] : [])]),
  );
}

function onkeydown(event) {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.repeat && !isSubmitted()) run(submit);
}

function view() {
  const { error, isUnknown } = current();
  const disabled = isBusy || isSubmitted();
  return [
    h("h1", {}, "Submit"),
    h(
      "p.faint",
      {},
      "Paste a job file, a Kubeflow or Spark manifest, or a Submarine spec. Relative paths start at the folder that the server runs in.",
    ),
    editor(form.text, error?.line, {
      "aria-label": "File",
      "aria-invalid": Boolean(error && !isUnknown),
      "aria-describedby": "fault",
      oninput: (event) => change({ text: event.target.value }),
      onkeydown,
    }),
    h(
      "div.stack",
      { id: "outcome" },
      unanswered && !isBusy && !isUnknown && unknown(),
      report(current()),
      h(
        "div.row",
        {},
        button("Submit", () => run(submit), { class: "primary", disabled, title: "Ctrl+Enter" }),
        button("Check", () => run(checkOnly), { disabled }),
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
    ),
  ];
}
