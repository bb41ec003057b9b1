import { enc, url } from "../api.js";
import { charts } from "../chart.js";
import { h } from "../dom.js";
import { clock, count, duration, isFinished, number } from "../format.js";
import {
  action,
  pause,
  badge,
  button,
  card,
  empty,
  facts,
  grow,
  loaded,
  problem,
  quiet,
  select,
  table,
} from "../parts.js";
import { stacks } from "./stacks.js";

const TAIL = 1000;
const MOST_ROWS = 200;

export function jobPage(visit) {
  const path = `jobs/${visit.name}`;
  return () => {
    const feed = visit.feed(path);
    if (feed.error?.status === 404)
      return empty("No such job", feed.error.message, h("a", { href: "#/jobs" }, "Go to the jobs"));
    return loaded(feed, (job) => {
      // What a finished job has is read once more, and then left alone.
      const part = (name, query, slot) =>
        visit.feed(url(`${path}/${name}`, query), { slot: slot ?? name, ...polling(job) });
      const metrics = !job.evaluation && part("metrics");
      return [
        title(visit, job, path),
        diagnosis(job, part("why").data),
        stacks(visit, job, path),
        h("div.card", { key: "facts" }, summary(job)),
        job.evaluation && results(visit, job),
        problem(metrics.error !== undefined && !feed.error && metrics.error),
        metrics.data?.length > 0 && charts(visit, [{ name: job.name, curves: metrics.data }]),
        log(visit, job, path, part),
        card("Replicas", h("span.faint", {}, count(job.replicas.length, "replica")), replicas(job)),
        file(visit, job, path),
      ];
    });
  };
}

export const polling = (job) => ({
  stage: `${job.uid} ${job.state}`,
  once: isFinished(job) || job.state === "SUSPENDED",
});

function title(visit, job, path) {
  const stop = [`Stop ${job.name}?`, "It cannot be resumed. Its logs and output stay."];
  const remove = [`Delete ${job.name}?`, "It is stopped, and removed with its logs and output."];
  return h(
    "div.row",
    { key: "title" },
    h("h1", {}, job.name),
    h("span", { role: "status" }, badge(job.state)),
    grow,
    !isFinished(job) && pause(visit, path, job.state === "SUSPENDED"),
    !isFinished(job) && action(visit, "Stop", `POST ${path}/stop`, { warning: stop }),
    action(visit, "Rerun", `POST ${path}/rerun`, { then: ({ name }) => (location.hash = `#/jobs/${enc(name)}`) }),
    action(visit, "Delete", `DELETE ${path}`, { warning: remove, then: () => (location.hash = "#/jobs") }),
  );
}

function diagnosis(job, why) {
  const isStuck = ["PENDING", "QUEUING"].includes(job.state) && job.reason_code !== "Starting";
  if (!why || why.state !== job.state) return;
  const hasTrouble = job.state === "FAILED" || isStuck || why.silent.length || job.failures.length;
  if (!(job.state === "SUCCEEDED" ? why.hint : hasTrouble)) return;
  return h(
    "section.note",
    { class: job.state === "FAILED" ? "bad" : undefined, "aria-label": "Diagnosis" },
    h("h2", {}, why.summary),
    why.details.map((detail) => h("p", {}, detail)),
    why.last_lines.length > 0 && h("pre", { tabindex: 0 }, why.last_lines.join("\n")),
    why.hint && h("p", {}, h("strong", {}, "Try: "), why.hint),
  );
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

function results(visit, job) {
  const view = ({ values, problem: why, missed }) => {
    const rows = Object.entries(values)
      .slice(0, MOST_ROWS)
      .map(([name, value]) => [name, name, number(value)]);
    const verdicts = job.evaluation.require.map((each) => [
      each,
      h("code", {}, each),
      missed[each] ? h("span.missed", {}, `Missed: ${missed[each]}`) : "Met",
    ]);
    return why ? quiet(`No results: ${why}`) : table(["Metric", "Value"], [...verdicts, ...rows]);
  };
  return card("Results", null, loaded(visit.feed(`evaluations/${visit.name}`, polling(job)), view));
}

function log(visit, job, path, part) {
  const culprit = job.state === "FAILED" ? job.failures.at(-1)?.replica : undefined;
  const query = {
    replica: visit.query.get("replica") ?? culprit ?? job.replicas[0].name,
    attempt: visit.query.get("attempt") ?? "",
  };
  const names = job.replicas.map(({ name }) => [name, name]);
  const earlier = Array.from({ length: Math.max(job.attempt - 1, 0) }, (_, at) => [
    String(at + 1),
    `Attempt ${at + 1}`,
  ]);
  const tools = [
    earlier.length > 0 &&
      select("Attempt", query.attempt, [["", "Latest attempt"], ...earlier], (attempt) => visit.remember({ attempt })),
    names.length > 1 &&
      select("Replica", query.replica, [...names, ["*", "All replicas"]], (replica) => visit.remember({ replica })),
    h("a.button", { href: url(`v1/${path}/logs.txt`, query), download: `${job.name}.log` }, "Download"),
  ];
  const line = (each) =>
    h(
      "div",
      { key: `${each.replica} ${each.time}` },
      query.replica === "*" && h("span.who", {}, each.replica),
      each.text,
    );
  const view = (lines) => {
    if (!lines.length) return quiet(isFinished(job) ? "It printed nothing." : "Nothing has been printed yet.");
    const cut = lines.length === TAIL && h("div.faint", {}, `The last ${TAIL} lines. Download has them all.`);
    return h("pre.log", { tabindex: 0, role: "log", "aria-live": "off" }, cut, lines.map(line));
  };
  return card(
    "Log",
    tools,
    loaded(part("logs", { ...query, tail: TAIL }, `logs ${query.replica} ${query.attempt}`), view),
  );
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
    loaded(visit.feed(`${path}/file`, { stage: job.uid, once: true }), ({ text }) => h("pre", { tabindex: 0 }, text));
  return card("Job file", [isShown && h("span.faint", {}, "What looks like a secret is masked."), toggle], text);
}
