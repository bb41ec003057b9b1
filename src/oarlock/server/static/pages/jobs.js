import { url } from "../api.js";
import { h } from "../dom.js";
import { capital, count, duration } from "../format.js";
import { badge, button, empty, grow, jobLink, loaded, reason, select, table, when } from "../parts.js";
import { store } from "../stored.js";

const PAGE = 50;
const STATES = ["RUNNING", "PENDING", "QUEUING", "SUSPENDED", "SUCCEEDED", "FAILED", "STOPPED"];

export const jobsPage = (visit) =>
  listPage(visit, {
    noun: "job",
    columns: { Kind: (job) => job.kind, Replicas: (job) => job.replicas.length, Duration: duration },
    invitation: [
      h("code", {}, 'oarlock submit pytorchjob --workers 2 "python train.py"'),
      h("a", { href: "#/submit" }, "Or submit a file here"),
    ],
  });

export const evaluationsPage = (visit) =>
  listPage(visit, {
    noun: "evaluation",
    kind: "evaluatejob",
    columns: {
      Model: ({ evaluation: { model_name: model } }) =>
        h("a", { href: url("#/compare", { model }), title: "Compare its versions" }, model),
      Version: (job) => job.evaluation.model_version ?? "–",
    },
    invitation: [h("code", {}, 'oarlock evaluate model --model-name NAME --model-path PATH "python test.py"')],
  });

function listPage(visit, { noun, kind, columns, invitation }) {
  const chosen = new Set(visit.place.kept.chosen);
  const choose = (change) => {
    change();
    visit.place.kept.chosen = [...chosen];
    visit.draw();
  };
  const filter = (changes) => visit.remember({ ...changes, offset: 0 });

  function row(job) {
    const toggle = () => choose(() => chosen.delete(job.name) || chosen.add(job.name));
    const box = h("input", {
      type: "checkbox",
      "aria-label": `Select ${job.name}`,
      checked: chosen.has(job.name),
      onchange: toggle,
    });
    const own = Object.values(columns).map((cell) => cell(job));
    return [
      job.uid,
      box,
      [jobLink(job.name), h("div.faint", {}, job.labels["submarine-experiment-name"])],
      badge(job.state),
      ...own,
      when(job.created_at),
      reason(job.reason),
    ];
  }

  function results({ total, jobs }, { state, search, kind: chosenKind, offset }) {
    if (!jobs.length && (state || search || chosenKind !== (kind ?? "") || offset)) {
      return empty(
        `No ${noun} matches`,
        button("Clear the filters", () => filter({ state: "", search: "", kind: "" })),
      );
    }
    if (!jobs.length) return empty(`No ${noun}s yet`, ...invitation);
    const turn = (label, to, disabled) =>
      button(label, () => visit.remember({ offset: to }), { disabled, repeats: true });
    return [
      table(
        [h("span.unseen", {}, "Select"), "Name", "State", ...Object.keys(columns), "Submitted", "Reason"],
        jobs.map(row),
      ),
      h(
        "footer.row",
        {},
        h("span.faint.grow", {}, total > PAGE && `${offset + 1}–${offset + jobs.length} of `, count(total, noun)),
        total > PAGE && [
          turn("Newer", Math.max(offset - PAGE, 0), !offset),
          turn("Older", offset + PAGE, offset + PAGE >= total),
        ],
      ),
    ];
  }

  return () => {
    store("list", location.hash || "#/jobs"); // Deleting a job leads back here.
    const given = (key) => visit.query.get(key) ?? "";
    const query = {
      state: given("state"),
      search: given("search"),
      kind: kind ?? given("kind"),
      offset: Number(given("offset")),
    };
    const feed = visit.feed(url("jobs", { ...query, limit: PAGE }), { slot: "jobs" });
    const counts = feed.data?.states ?? {};
    const chip = (state, label, n) =>
      button([label, h("span.faint", {}, n.toLocaleString("en"))], () => filter({ state }), {
        key: state,
        "aria-pressed": query.state === state,
      });
    const compare = () => (location.hash = url("#/compare", { [noun]: [...chosen] }));
    const search = {
      type: "search",
      "aria-label": "Search",
      placeholder: "Search names, reasons, labels   /",
      value: query.search,
    };
    const kinds = [["", "All kinds"], ...visit.about.kinds.map((each) => [each, each])];
    return [
      h(
        "div.row",
        { key: "title" },
        h("h1", {}, `${capital(noun)}s`),
        grow,
        chosen.size > 0 && button("Select none", () => choose(() => chosen.clear())),
        button(chosen.size ? `Compare ${chosen.size}` : "Compare", compare, {
          key: "compare",
          disabled: chosen.size < 2,
          title: "Select two or more",
        }),
      ),
      h(
        "div.row",
        { key: "filters" },
        h("input", { ...search, oninput: (event) => filter({ search: event.target.value }) }),
        !kind && select("Kind", query.kind, kinds, (value) => filter({ kind: value })),
        grow,
        chip(
          "",
          "All",
          Object.values(counts).reduce((a, b) => a + b, 0),
        ),
        STATES.filter((state) => counts[state] || state === query.state).map((state) =>
          chip(state, capital(state), counts[state] ?? 0),
        ),
      ),
      loaded(feed, (page) => h("div.card", {}, results(page, query))),
    ];
  };
}
