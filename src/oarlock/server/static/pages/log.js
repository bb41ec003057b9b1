// The log of one replica, or of all, in one attempt.

import { url } from "../api.js";
import { h } from "../dom.js";
import { isFinished } from "../format.js";
import { card, loaded, quiet, select } from "../parts.js";

export const TAIL = 1000;

// `rest` says where the lines before the last ones are.
export function logLines(lines, showsWho, rest) {
  const line = (each) =>
    h("div", { key: `${each.replica} ${each.time}` }, showsWho && h("span.who", {}, each.replica), each.text);
  const cut = lines.length === TAIL && h("div.faint", {}, `The last ${TAIL} lines. ${rest}`);
  return h("pre.log", { tabindex: 0, role: "log", "aria-live": "off" }, cut, lines.map(line));
}

// Unless the user has chosen a replica, it shows the one that the attempt's failure is blamed on.
export function log(visit, job, path, part) {
  const failureOf = (attempt) => job.failures.findLast((each) => each.attempt === attempt);
  const asked = Number(visit.query.get("attempt"));
  const chosen = Number.isInteger(asked) && asked > 0 && asked < job.attempt ? asked : undefined;
  const attempt = chosen ?? job.attempt;
  const failure = failureOf(attempt);
  const names = job.replicas.map(({ name }) => name);
  const replica = [visit.query.get("replica"), failure?.replica, names[0]].find(
    (name) => name === "*" || names.includes(name),
  );
  const query = { replica, attempt };

  const attempts = Array.from({ length: job.attempt }, (_, at) => {
    const isLatest = at + 1 === job.attempt;
    const culprit = failureOf(at + 1)?.replica;
    const text = `Attempt ${at + 1}${isLatest ? " (latest)" : ""}${culprit ? `: ${culprit} failed` : ""}`;
    return [isLatest ? "" : String(at + 1), text];
  });
  const replicas = [...names.map((name) => [name, name]), ["*", "All replicas"]];
  const tools = [
    attempts.length > 1 &&
      select("Attempt", String(chosen ?? ""), attempts, (attempt) => visit.remember({ attempt, replica: "" })),
    names.length > 1 && select("Replica", replica, replicas, (replica) => visit.remember({ replica })),
    h("a.button", { href: url(`v1/${path}/logs.txt`, query), download: `${job.name}.log` }, "Download"),
  ];
  const view = (lines) => {
    if (!lines.length)
      return quiet(isFinished(job) || chosen ? "It printed nothing." : "Nothing has been printed yet.");
    return logLines(lines, replica === "*", "Download has them all.");
  };
  return card(
    "Log",
    tools,
    attempts.length > 1 && failure && h("p.caption", {}, `Attempt ${attempt} failed: ${failure.message}`),
    loaded(part("logs", { ...query, tail: TAIL }, `logs ${replica} ${attempt}`), view),
  );
}
