import { enc, url } from "../api.js";
import { charts } from "../chart.js";
import { h } from "../dom.js";
import { duration } from "../format.js";
import { badge, empty, jobLink, loaded, problem, reason, table } from "../parts.js";
import { polling } from "./job.js";

const MOST_ROWS = 200;

export function comparePage(visit) {
  const [jobs, evaluations, model] = [
    visit.query.getAll("job"),
    visit.query.getAll("evaluation"),
    visit.query.get("model"),
  ];
  if (jobs.length) return () => runs(visit, jobs);
  return () => [
    h("h1", {}, model ? `Versions of ${model}` : "Evaluations compared"),
    results(visit, { name: evaluations, model_name: model }),
  ];
}

const results = (visit, query) => loaded(visit.feed(url("comparison", query)), comparison);

// Any jobs have their curves compared, and the evaluations among them their results too.
function runs(visit, names) {
  const feeds = names.map((name) => visit.feed(`jobs/${enc(name)}`));
  const jobs = feeds.every((feed) => feed.data || feed.error) ? feeds.map((feed) => feed.data).filter(Boolean) : [];
  const evaluations = jobs.filter((job) => job.evaluation).map((job) => job.name);
  const curves = jobs.map((job) => visit.feed(`jobs/${enc(job.name)}/metrics`, polling(job)));
  const rows = jobs.map((job, at) => [
    job.uid,
    h("span.legend", { class: `series-${at % 6}` }, jobLink(job.name)),
    badge(job.state),
    job.kind,
    duration(job),
    reason(job.reason),
  ]);
  const errors = new Map([...feeds, ...curves].filter((feed) => feed.error).map(({ error }) => [error.message, error]));
  const hasNone = jobs.length > evaluations.length && curves.every((feed) => feed.data?.length === 0);
  return [
    h("h1", {}, "Runs compared"),
    [...errors.values()].map(problem),
    jobs.length > 0 && h("div.card", {}, table(["Name", "State", "Kind", "Duration", "Reason"], rows)),
    evaluations.length > 0 && results(visit, { name: evaluations }),
    hasNone &&
      empty(evaluations.length ? "The other jobs have printed no metrics" : "They have printed no metrics", [
        "Curves are drawn from lines like ",
        h("code", {}, "epoch=3 loss=0.41"),
      ]),
    charts(
      visit,
      jobs.map((job, at) => ({ name: job.name, curves: curves[at].data ?? [] })),
    ),
  ];
}

function comparison({ results, metrics, notices }) {
  const about = (label, cell) => [` ${label}`, h("span.faint", {}, label), ...results.map(cell)];
  const cells = (metric) =>
    metric.shown.map((value, at) => [
      h("span", { class: metric.best[at] ? "best" : undefined }, value, metric.best[at] && " ★"),
      metric.shown_differences[at] && h("span.faint", {}, ` ${metric.shown_differences[at]}`),
    ]);
  const rows = [
    about("Model", ({ evaluation }) => `${evaluation.model_name} ${evaluation.model_version ?? ""}`),
    about("Data", ({ evaluation }) => h("span.long", {}, evaluation.dataset_path ?? "–")),
    about("State", ({ status }) => badge(status.state)),
    ...metrics.slice(0, MOST_ROWS).map((metric) => [metric.name, h("strong", {}, metric.name), ...cells(metric)]),
  ];
  const more =
    metrics.length > MOST_ROWS ? ` ${metrics.length - MOST_ROWS} more are in 'oarlock evaluate compare -o csv'.` : "";
  const key = h(
    "footer.row.faint",
    {},
    `★ marks the best, where a name or a requirement says which way is better. Differences are from the first.${more}`,
  );
  return [
    notices.map((notice) => h("div.note", {}, notice)),
    results
      .filter((each) => each.problem || each.status.reason)
      .map((each) => h("div.note", {}, `${each.status.name}: ${each.problem || each.status.reason}`)),
    h(
      "div.card",
      {},
      table([h("span", {}, "Metric"), ...results.map(({ status }) => jobLink(status.name))], rows),
      key,
    ),
  ];
}
