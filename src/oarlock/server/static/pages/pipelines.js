import { h } from "../dom.js";
import { clock, duration } from "../format.js";
import { badge, card, empty, facts, jobLink, loaded, reason, table, when } from "../parts.js";
import { workflowLink, workflowPage } from "./workflow.js";

const [WIDTH, HEIGHT, ACROSS, DOWN] = [180, 64, 240, 84];

export function pipelinesPage(visit) {
  const row = (pipeline) => [
    pipeline.uid,
    workflowLink("pipeline", pipeline.name),
    badge(pipeline.state),
    `${pipeline.steps.filter((step) => step.state === "SUCCEEDED").length} of ${pipeline.steps.length}`,
    duration(pipeline),
    when(pipeline.created_at),
    reason(pipeline.reason),
  ];
  const none = empty("No pipelines yet", h("code", {}, "oarlock pipeline run -f pipeline.yaml"));
  const header = ["Name", "State", "Steps", "Duration", "Started", "Reason"];
  const view = (pipelines) => (pipelines.length ? table(header, pipelines.map(row)) : none);
  return () => [h("h1", {}, "Pipelines"), h("div.card", {}, loaded(visit.feed("pipelines"), view))];
}

export const pipelinePage = (visit) =>
  workflowPage(visit, "pipeline", (pipeline) => [
    h("div.card", { key: "facts" }, summary(pipeline)),
    card("Graph", null, h("div.scroll.padded", {}, graph(pipeline.steps))),
    card(
      "Steps",
      null,
      table(["Step", "State", "Kind", "Needs", "Job", "Duration", "Reason"], pipeline.steps.map(stepRow)),
    ),
  ]);

function summary(pipeline) {
  return facts({
    Namespace: pipeline.namespace,
    Started: clock(pipeline.created_at),
    Duration: duration(pipeline),
    Schedule: pipeline.cron && h("a", { href: "#/schedules" }, pipeline.cron),
    Reason: pipeline.state !== "FAILED" && pipeline.reason,
  });
}

const link = (step) => (step.sweep ? workflowLink("sweep", step.sweep) : step.job && jobLink(step.job));

const stepRow = (step) => [
  step.name,
  step.name,
  badge(step.state),
  step.kind,
  step.needs.join(", ") || "–",
  link(step) || "–",
  duration(step),
  reason(step.reason),
];

// A step stands one column after the last of those that it needs. A line that skips a column runs between the rows.
function graph(steps) {
  const [places, filled] = [new Map(), []];
  for (const { name, needs } of steps) {
    const column = Math.max(-1, ...needs.map((need) => places.get(need).column)) + 1;
    const row = (filled[column] = (filled[column] ?? 0) + 1) - 1;
    places.set(name, { column, x: column * ACROSS, y: row * DOWN });
  }
  const bend = ([x1, y1], [x2, y2]) => `C${(x1 + x2) / 2},${y1} ${(x1 + x2) / 2},${y2} ${x2},${y2}`;
  const edge = (from, to) => {
    const [start, end] = [
      [from.x + WIDTH, from.y + HEIGHT / 2],
      [to.x, to.y + HEIGHT / 2],
    ];
    if (to.column === from.column + 1) return `M${start}${bend(start, end)}`;
    const lane = from.y + (HEIGHT + DOWN) / 2;
    const [first, last] = [
      [from.x + ACROSS, lane],
      [to.x - ACROSS + WIDTH, lane],
    ];
    return `M${start}${bend(start, first)}L${last}${bend(last, end)}`;
  };
  const box = (step) => {
    const { x, y } = places.get(step.name);
    const target = link(step);
    const name = target ? h("a", target.attributes, step.name) : h("span", {}, step.name);
    const content = h("div.step", { title: step.reason || step.name }, name, badge(step.state));
    return h("foreignObject", { key: step.name, x, y, width: WIDTH, height: HEIGHT }, content);
  };
  return h(
    "svg.graph",
    { width: (filled.length - 1) * ACROSS + WIDTH, height: Math.max(...filled) * DOWN },
    steps.flatMap(({ name, needs }) => needs.map((need) => h("path", { d: edge(places.get(need), places.get(name)) }))),
    steps.map(box),
  );
}
