import { h } from "../dom.js";
import { clock, count, duration, number } from "../format.js";
import { badge, card, empty, facts, jobLink, loaded, quiet, reason, table, when } from "../parts.js";
import { plot } from "../plot.js";
import { workflowLink, workflowPage } from "./workflow.js";

const MOST_ROWS = 200;
const MOST_NAMED_VALUES = 12;
const hasSucceeded = (trial) => trial?.state === "SUCCEEDED";
const isUnderWay = (trial) => trial.ended_at === null;
const shown = (value) => (typeof value === "number" ? number(value) : String(value));

export function sweepsPage(visit) {
  const example = `oarlock sweep job --vary lr=1e-5..1e-2:log --minimize loss "python train.py --lr {{lr}}"`;
  const row = ({ sweep, tried }) => {
    const best = hasSucceeded(sweep.trials[0]) && sweep.trials[0];
    return [
      `${sweep.uid} ${sweep.name}`,
      workflowLink("sweep", sweep.name),
      badge(sweep.state),
      sweep.method,
      `${tried} of ${sweep.planned}`,
      best ? [`${sweep.metric} ${number(best.value)} `, jobLink(best.name)] : "–",
      when(sweep.created_at),
      reason(sweep.reason),
    ];
  };
  const header = ["Name", "State", "Method", "Trials", "Best", "Started", "Reason"];
  const view = (rows) => (rows.length ? table(header, rows.map(row)) : empty("No sweeps yet", h("code", {}, example)));
  return () => [h("h1", {}, "Sweeps"), h("div.card", {}, loaded(visit.feed("sweeps"), view))];
}

export const sweepPage = (visit) =>
  workflowPage(visit, "sweep", (sweep) => [
    h("div.card", { key: "facts" }, summary(sweep)),
    h("div.charts.large", {}, curves(sweep), bestSoFar(sweep)),
    h(
      "div.charts",
      {},
      Object.keys(sweep.parameters).map((name) => againstParameter(sweep, name)),
    ),
    card("Leaderboard", h("span.faint", {}, count(sweep.trials.length, "trial")), leaderboard(sweep)),
  ]);

function summary(sweep) {
  const goal = sweep.goal === null ? "" : `, until ${number(sweep.goal)}`;
  return facts({
    Aim: `${sweep.better === "lower" ? "Minimize" : "Maximize"} ${sweep.metric}${goal}`,
    Best: hasSucceeded(sweep.trials[0]) && [`${number(sweep.trials[0].value)} `, jobLink(sweep.trials[0].name)],
    Method: [sweep.method, sweep.prune && `${sweep.prune} pruning`, `seed ${sweep.seed}`].filter(Boolean).join(", "),
    Trials: `${sweep.planned}, ${sweep.parallel} at a time`,
    Pipeline: sweep.pipeline && workflowLink("pipeline", sweep.pipeline),
    Namespace: sweep.namespace,
    Started: clock(sweep.created_at),
    Duration: duration(sweep),
    Reason: sweep.state !== "FAILED" && sweep.reason,
  });
}

function leaderboard({ trials, metric, parameters }) {
  if (!trials.length) return quiet("It has no trials yet.");
  const rows = trials.map((trial, at) => [
    trial.name,
    hasSucceeded(trial) ? at + 1 : "–",
    jobLink(trial.name),
    badge(trial.state),
    h("span", { class: at === 0 && hasSucceeded(trial) ? "best" : undefined }, number(trial.value)),
    ...Object.keys(parameters).map((name) => h("span.long", {}, shown(trial.params[name]))),
    duration(trial),
    reason(trial.reason),
  ]);
  const kept = rows.filter((_, at) => at < MOST_ROWS || isUnderWay(trials[at]));
  const more = `${rows.length - kept.length} more are in 'oarlock sweep get'.`;
  return [
    table(["Rank", "Name", "State", metric, ...Object.keys(parameters), "Duration", "Reason"], kept),
    kept.length < rows.length && h("footer.row.faint", {}, more),
  ];
}

// The best trial is drawn last, so that it lies on top.
function curves({ trials, metric }) {
  const drawn = trials.filter((trial) => trial.curve.length).reverse();
  const reports = [...new Set(drawn.flatMap((trial) => trial.curve.map(([report]) => report)))].sort((a, b) => a - b);
  const series = drawn.map((trial) => {
    const [byReport, isBest] = [new Map(trial.curve), trial === trials[0] && hasSucceeded(trial)];
    return {
      values: reports.map((report) => byReport.get(report) ?? null),
      tone: isBest ? "good" : isUnderWay(trial) ? "wait" : hasSucceeded(trial) ? "accent" : "faint",
      isFaint: !isBest,
      shape: "line",
      describe: (at) => `${trial.name}: ${number(byReport.get(reports[at]))} at report ${reports[at]}`,
    };
  });
  return (
    drawn.length > 0 && plot(`${metric} of each trial`, { label: "report", values: reports, isWhole: true }, series)
  );
}

function bestSoFar({ trials, metric, better }) {
  const scored = trials.filter(hasSucceeded).sort((a, b) => a.number - b.number);
  const leaders = [];
  for (const trial of scored) {
    const leader = leaders.at(-1) ?? trial;
    leaders.push((better === "lower" ? trial.value < leader.value : trial.value > leader.value) ? trial : leader);
  }
  const x = { label: "trial", values: scored.map((trial) => trial.number), isWhole: true };
  const series = [scores(scored), { ...scores(leaders), tone: "good", shape: "steps" }];
  return scored.length > 0 && plot(`Best ${metric} so far`, x, series);
}

// A list of values has a place for each. Trials that were pruned are faint, since they were cut short.
function againstParameter({ trials, metric, parameters }, name) {
  const scored = trials.filter((trial) => trial.value !== null && ["SUCCEEDED", "PRUNED"].includes(trial.state));
  const values = [...new Set(scored.map((trial) => trial.params[name]))];
  const areNumbers = values.every((value) => typeof value === "number");
  const isList = !areNumbers || (!parameters[name].includes("..") && values.length <= MOST_NAMED_VALUES);
  values.sort(areNumbers ? (a, b) => a - b : undefined);
  const places = new Map(values.map((value, at) => [value, isList ? at : value]));
  const place = (trial) => places.get(trial.params[name]);
  scored.sort((a, b) => place(a) - place(b));
  const x = {
    label: name,
    values: scored.map(place),
    names: isList && values.map((value) => (values.length <= MOST_NAMED_VALUES ? shown(value).slice(0, 14) : "")),
    isLog: !isList && parameters[name].endsWith(":log"),
    isWhole: values.every(Number.isInteger),
  };
  const only = (state) => scores(scored.map((trial) => (trial.state === state ? trial : null)));
  const series = [{ ...only("PRUNED"), tone: "faint", isFaint: true }, only("SUCCEEDED")];
  return scored.length > 0 && plot(`${metric} by ${name}`, x, series);
}

function scores(trials) {
  const point = ({ params }) => Object.entries(params).map(([name, value]) => `${name}=${shown(value)}`);
  return {
    values: trials.map((trial) => trial?.value ?? null),
    tone: "accent",
    shape: "dots",
    describe: (at) => `${trials[at].name}: ${number(trials[at].value)}, with ${point(trials[at]).join(" ")}`,
  };
}
