import { cronSubject } from "../actions.js";
import { h } from "../dom.js";
import { clock, duration, relative } from "../format.js";
import { badge, empty, facts, grow, jobLink, loaded, quiet, reason, table, when } from "../parts.js";
import { workflowLink } from "./workflow.js";

const MOST_RUNS = 20;

export function schedulesPage(visit) {
  const none = h(
    "div.card",
    {},
    empty("No schedules yet", h("code", {}, `oarlock cron pytorchjob --schedule '30 2 * * *' "python train.py"`)),
  );
  return () => [
    h("h1", {}, "Schedules"),
    loaded(visit.feed("crons"), (crons) => (crons.length ? crons.map((cron) => section(visit, cron)) : none)),
  ];
}

function section(visit, cron) {
  const [{ actions }, subject] = [visit, cronSubject(cron)];
  const runs = cron.runs
    .slice(0, MOST_RUNS)
    .map((run) => [
      run.uid,
      run.kind === "pipeline" ? workflowLink("pipeline", run.name) : jobLink(run.name),
      badge(run.state),
      duration(run),
      when(run.created_at),
      reason(run.reason),
    ]);
  return h(
    "section.card",
    { key: cron.uid, "aria-label": cron.name },
    h(
      "header.row",
      {},
      h("h2", {}, cron.name),
      badge(cron.expired ? "expired" : cron.suspended ? "suspended" : "active"),
      h("code", {}, cron.schedule),
      grow,
      !cron.expired && actions.button(subject, "Run now", { verb: "run", starts: true }),
      !cron.expired && actions.pause(subject, cron.suspended),
      actions.button(subject, "Delete", { warning: "Its runs are stopped and deleted too." }),
    ),
    facts({
      "Next runs":
        cron.next_runs
          .slice(0, 3)
          .map((tick) => `${clock(tick, cron.time_zone)} (${relative(tick)})`)
          .join("\n") || "None",
      Kind: cron.kind,
      "Time zone": cron.time_zone,
      Concurrency: cron.concurrency_policy,
      "Runs kept": String(cron.history_limit),
      Deadline: cron.deadline && clock(cron.deadline, cron.time_zone),
    }),
    cron.note && h("div.padded", {}, h("div.note", {}, cron.note)),
    runs.length ? table(["Run", "State", "Duration", "Started", "Reason"], runs) : quiet("It has no runs yet."),
    cron.runs.length > MOST_RUNS &&
      h(
        "footer.row.faint",
        {},
        `${cron.runs.length - MOST_RUNS} older runs are among the ${cron.kind === "pipeline" ? "pipelines" : "jobs"}.`,
      ),
  );
}
