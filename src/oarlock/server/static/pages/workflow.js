// What the pages of a sweep and of a pipeline share.

import { enc } from "../api.js";
import { h } from "../dom.js";
import { isFinished } from "../format.js";
import { badge, empty, grow, loaded } from "../parts.js";
import { diagnosisNote } from "./job.js";

export const workflowLink = (kind, name) => h("a", { href: `#/${kind}s/${enc(name)}` }, name);

// `content` gets the status, and returns what stands below the title and the diagnosis.
export function workflowPage(visit, kind, content) {
  const path = `${kind}s/${visit.name}`;
  return () => {
    const feed = visit.feed(path);
    if (feed.error?.status === 404)
      return empty(`No such ${kind}`, feed.error.message, h("a", { href: `#/${kind}s` }, `Go to the ${kind}s`));
    return loaded(feed, (status) => {
      const hasTrouble = status.state === "FAILED" || (!isFinished(status) && status.hint);
      const stage = `${status.uid} ${status.state} ${status.ended_at}`;
      const why = hasTrouble && visit.feed(`${path}/why`, { stage, once: isFinished(status) }).data;
      return [title(visit, kind, status), why?.state === status.state && diagnosisNote(why), content(status)];
    });
  };
}

function title({ actions }, kind, status) {
  const { name, uid, state } = status;
  const subject = { name, uid, path: `${kind}s/${enc(name)}`, stage: String(isFinished(status)) };
  const remove = {
    warning: "It is stopped, and removed with all of its jobs.",
    then: () => (location.hash = `#/${kind}s`),
  };
  const buttons = () => [
    !isFinished(status) && actions.button(subject, "Stop", { verb: "stop", warning: "Its jobs are stopped too." }),
    ["FAILED", "STOPPED"].includes(state) && actions.button(subject, "Resume", { verb: "resume" }),
    actions.button(subject, "Delete", remove),
  ];
  const heading = [h("h1", {}, name), h("span", { role: "status" }, badge(state)), grow];
  return h("div.row", { key: "title" }, heading, !status.pipeline && buttons());
}
