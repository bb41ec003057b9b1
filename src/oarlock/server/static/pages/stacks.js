// Where a job's processes are. They are asked only when the button is pressed, since that signals them.

import { jobSubject } from "../actions.js";
import { h } from "../dom.js";
import { clock } from "../format.js";
import { card } from "../parts.js";

const MOST_GROUPS = 12;
const MOST_NAMED = 6;

export function stacks(visit, job) {
  if (job.state !== "RUNNING" && !job.failures.some((each) => each.stacks.length)) return;
  const stage = `${job.uid} ${job.attempt} ${job.state}`;
  const taken = visit.stacks?.stage === stage && visit.stacks;
  const then = (why) => (visit.stacks = { stage, why, at: Date.now() / 1000 });
  const tools = [
    taken && job.state === "RUNNING" && h("span.faint", {}, clock(taken.at)),
    visit.actions.button(jobSubject(job), "Show stacks", { verb: "stacks", then }),
  ];
  return card("Stacks", tools, taken && view(taken.why));
}

function view({ summary, details, stacks: groups }) {
  return h(
    "div.stack.padded",
    {},
    h("strong", {}, summary),
    details.map((detail) => h("p", {}, detail)),
    groups.slice(0, MOST_GROUPS).map(group),
    groups.length > MOST_GROUPS && h("p.faint", {}, `${groups.length - MOST_GROUPS} more stacks are left out.`),
  );
}

function group({ processes, count, frames, purpose }, at) {
  const named = processes.slice(0, MOST_NAMED);
  const title = named.join(", ") + (count > named.length ? ` and ${count - named.length} more` : "");
  return h(
    "details",
    { key: `${at} ${title}`, open: purpose === "trains" },
    h("summary", {}, title),
    h("pre", { tabindex: 0 }, frames.map((each) => `${each.function} (${each.file}:${each.line})`).join("\n")),
  );
}
