import { jobSubject } from "../actions.js";
import { enc, url } from "../api.js";
import { charts } from "../chart.js";
import { h } from "../dom.js";
import { clock, count, duration, isFinished } from "../format.js";
import { badge, button, card, empty, facts, grow, loaded, problem, quiet, table } from "../parts.js";
import { recall } from "../stored.js";
import { log } from "./log.js";
import { provenance } from "./provenance.js";
import { stacks } from "./stacks.js";

const MOST_ROWS = 200;

export function jobPage(visit) {
  const path = `jobs/${visit.name}`;
  return () => {
    const feed = visit.feed(path);
    if (feed.error?.status === 404)
      return empty("No such job", feed.error.message, h("a", { href: "#/jobs" }, "Go to the jobs"));
    return loaded(feed, (job) => {
      // What a finished job has is read once more, and then left alone. No slot serves two jobs of one name.
      const part = (name, query, slot = name) =>
        visit.feed(url(`${path}/${name}`, query), { slot: `${job.uid} ${slot}`, ...polling(job) });
      const metrics = !job.evaluation && part("metrics");
      return [
        title(visit, job),
        diagnosis(job, part("why").data),
        stacks(visit, job),
        h("div.card", { key: "facts" }, summary(job)),
        job.evaluation && results(visit, job),
        problem(metrics.error !== undefined && !feed.error && metrics.error),
        metrics.data?.length > 0 && charts(visit, [{ name: job.name, curves: metrics.data }]),
        log(visit, job, path, part),
        card("Replicas", h("span.faint", {}, count(job.replicas.length, "replica")), replicas(job)),
        provenance(visit, job, path),
        file(visit, job, path),
      ];
    });
  };
}

export const polling = (job) => ({
  stage: `${job.uid} ${job.state}`,
  once: isFinished(job) || job.state === "SUSPENDED",
});

function title({ actions }, job) {
  const subject = jobSubject(job);
  const stop = { verb: "stop", warning: "It cannot be resumed. Its logs and output stay." };
  const rerun = { verb: "rerun", starts: true, then: ({ name }) => (location.hash = `#/jobs/${enc(name)}`) };
  const remove = {
    warning:
      job.namespace && job.output_dir
        ? "It is stopped and removed. Its logs and output stay on its claim."
        : "It is stopped, and removed with its logs and output.",
    then: () => (location.hash = recall("list") ?? "#/jobs"),
  };
  return h(
    "div.row",
    { key: "title" },
    h("h1", {}, job.name),
    h("span", { role: "status" }, badge(job.state)),
    grow,
    !isFinished(job) && actions.pause(subject, job.state === "SUSPENDED"),
    !isFinished(job) && actions.button(subject, "Stop", stop),
    actions.button(subject, "Rerun", rerun),
    actions.button(subject, "Delete", remove),
  );
}

function diagnosis(job, why) {
  const isStuck = ["PENDING", "QUEUING"].includes(job.state) && job.reason_code !== "Starting";
  if (!why || why.state !== job.state) return;
  const hasTrouble = job.state === "FAILED" || isStuck || why.silent.length || job.failures.length > 0;
  return (job.state === "SUCCEEDED" ? why.hint : hasTrouble) && diagnosisNote(why);
}

export function diagnosisNote(why) {
  return h(
    "section.note",
    { class: why.state === "FAILED" ? "bad" : undefined, "aria-label": "Diagnosis" },
    h("h2", {}, why.summary),
    why.last_lines.length > 0 && lastLines(why),
    why.details.map((detail) => h("p", {}, detail)),
    why.hint && h("p", {}, h("strong", {}, "Try: "), why.hint),
  );
}

function lastLines({ failure, last_lines: lines }) {
  const whose = failure?.replica ? ` of ${failure.replica}` : "";
  const when = failure?.attempt > 1 ? ` in attempt ${failure.attempt}` : "";
  return [h("p.faint", {}, `Last lines${whose}${when}:`), h("pre", { tabindex: 0 }, lines.join("\n"))];
}

function summary(job) {
  const model = job.evaluation;
  return facts({
    Kind: job.kind,
    Namespace: job.namespace,
    Submitted: clock(job.created_at),
    Duration: duration(job),
    Attempt: job.attempt,
    Schedule: job.cron && h("a", { href: "#/schedules" }, job.cron),
    "Part of": job.workflow && partOf(job),
    Model:
      model &&
      h("a", { href: url("#/compare", { model: model.model_name }) }, model.model_name, " ", model.model_version),
    Labels: Object.entries(job.labels)
      .map((pair) => pair.join("="))
      .join(", "),
    TensorBoard: job.tensorboard?.startsWith("http://127.0.0.1:")
      ? h("a", { href: job.tensorboard }, job.tensorboard)
      : job.tensorboard,
    Reason: job.state !== "FAILED" && job.reason,
  });
}

function partOf({ workflow, labels }) {
  const kind = ["sweep", "pipeline"].find((each) => labels[each] === workflow);
  return kind ? h("a", { href: `#/${kind}s/${enc(workflow)}` }, workflow) : workflow;
}

function results(visit, job) {
  const view = ({ shown, problem: why, missed }) => {
    const rows = Object.entries(shown)
      .slice(0, MOST_ROWS)
      .map(([name, value]) => [name, name, value]);
    const verdicts = job.evaluation.require.map((each) => [
      each,
      h("code", {}, each),
      missed[each] ? h("span.missed", {}, `Missed: ${missed[each]}`) : "Met",
    ]);
    return why ? quiet(`No results: ${why}`) : table(["Metric", "Value"], [...verdicts, ...rows]);
  };
  const feed = visit.feed(`evaluations/${visit.name}`, { slot: `${job.uid} results`, ...polling(job) });
  return card("Results", null, loaded(feed, view));
}

function replicas(job) {
  const failedFirst =
    job.replicas.length > MOST_ROWS
      ? job.replicas.toSorted((a, b) => (b.state === "FAILED") - (a.state === "FAILED"))
      : job.replicas;
  const rows = failedFirst
    .slice(0, MOST_ROWS)
    .map((each) => [
      each.name,
      each.name,
      badge(each.state),
      duration(each),
      each.exit_code === null ? "–" : `${each.exit_code} ${each.signal ?? ""}`,
      each.restarts,
      each.gpus.join(", ") || each.requested_gpus || "–",
      each.node ?? "–",
      each.pod ?? each.pid ?? "–",
    ]);
  return table(
    ["Name", "State", "Duration", "Exit code", "Restarts", "GPUs", "Node", job.namespace ? "Pod" : "Process"],
    rows,
  );
}

function file(visit, job, path) {
  const isShown = visit.query.has("file");
  const toggle = button(isShown ? "Hide" : "Show", () => visit.remember({ file: isShown ? "" : "shown" }), {
    key: "toggle",
    "aria-expanded": isShown,
  });
  const text =
    isShown &&
    loaded(visit.feed(`${path}/file`, { slot: `${job.uid} file`, once: true }), ({ text }) =>
      h("pre", { tabindex: 0 }, text),
    );
  return card("Job file", [isShown && h("span.faint", {}, "What looks like a secret is masked."), toggle], text);
}
