// The pages of model servers and of notebooks.

import { enc, url } from "../api.js";
import { h } from "../dom.js";
import { clock, count } from "../format.js";
import { badge, card, empty, facts, grow, loaded, modelLink, quiet, reason, select, table, when } from "../parts.js";
import { diagnosisNote } from "./job.js";
import { logLines, TAIL } from "./log.js";
import { requestBox } from "./request.js";

const isNotebook = (service) => service.kind === "notebook";
const pathOf = (service) => `${isNotebook(service) ? "notebooks" : "services"}/${enc(service.name)}`;
const which = (service) => (isNotebook(service) ? {} : { version: service.version, kind: service.kind });
const replicas = (service) => `${service.available} of ${service.desired}`;
const models = ({ models }) => models.map((each) => h("div", { key: each }, modelLink(each)));
const trouble = (service) => (!service.is_settled && service.failure?.message) || service.reason;

export const serviceLink = (service) => h("a", { href: url(`#/${pathOf(service)}`, which(service)) }, service.name);

// The server sends the browser on to the notebook, so that the page never holds the notebook's token.
const openLink = ({ service, open_path: path }) =>
  service.available > 0 && path && h("a.button", { href: `.${path}`, target: "_blank", rel: "noreferrer" }, "Open");

export function servicesPage(visit) {
  const serviceRow = ({ state, service }) => [
    service.uid,
    serviceLink(service),
    service.version || "–",
    badge(state),
    service.kind,
    replicas(service),
    service.models.length ? models(service) : "–",
    service.url ?? "–",
    reason(trouble(service)),
  ];
  const notebookRow = (row) => [
    row.service.uid,
    serviceLink(row.service),
    badge(row.state),
    when(row.service.created_at),
    row.service.url ?? "–",
    reason(trouble(row.service)),
    openLink(row),
  ];
  const part = (title, path, header, row, command) => {
    const none = empty(`No ${title.toLowerCase()} yet`, h("code", {}, command));
    return card(
      title,
      null,
      loaded(visit.feed(path), (rows) => (rows.length ? table(header, rows.map(row)) : none)),
    );
  };
  const serviceHeader = ["Name", "Version", "State", "Kind", "Ready", "Model", "Address", "Reason"];
  const notebookHeader = ["Name", "State", "Created", "Address", "Reason", h("span.unseen", {}, "Link")];
  return () => [
    h("h1", {}, "Services"),
    part("Model servers", "services", serviceHeader, serviceRow, "oarlock serve model --name api --model M@champion"),
    part("Notebooks", "notebooks", notebookHeader, notebookRow, "oarlock notebook start"),
  ];
}

export function servicePage(visit) {
  const asked = { version: visit.query.get("version"), kind: visit.query.get("kind") };
  const noun = visit.section === "notebooks" ? "notebook" : "service";
  const tryIt = requestBox(visit);
  return () => {
    const feed = visit.feed(url(`${noun}s/${visit.name}`, noun === "service" ? asked : {}));
    if (feed.error?.status === 404)
      return empty(`No such ${noun}`, feed.error.message, h("a", { href: "#/services" }, "Go to the services"));
    return loaded(feed, (row) => {
      const { state, service } = row;
      const part = (name, query, slot = name) =>
        visit.feed(url(`${pathOf(service)}/${name}`, { ...which(service), ...query }), {
          slot: `${service.uid} ${slot}`,
          stage: state,
        });
      const why = (!service.is_settled || state === "STOPPED" || service.failure) && part("why").data;
      return [
        title(visit, row),
        why?.state === state && diagnosisNote(why),
        h("div.card", { key: "facts" }, summary(service)),
        !isNotebook(service) &&
          tryIt(service, url(`${pathOf(service)}/request`, { ...which(service), uid: service.uid })),
        log(visit, service, part),
        card("Instances", h("span.faint", {}, count(service.instances.length, "instance")), instances(service)),
      ];
    });
  };
}

function title({ actions }, row) {
  const { state, service } = row;
  const { name, uid } = service;
  const subject = { name, uid, path: pathOf(service), query: { ...which(service), uid }, stage: state };
  const stop = { verb: "stop", warning: "Its kernels end. Its work folder and its settings stay." };
  const remove = {
    warning: `It is stopped and removed. ${isNotebook(service) ? "Its work folder stays." : "Its model stays."}`,
    then: () => (location.hash = "#/services"),
  };
  return h(
    "div.row",
    { key: "title" },
    h("h1", {}, name),
    h("span", { role: "status" }, badge(state)),
    grow,
    openLink(row),
    isNotebook(service) && state !== "STOPPED" && actions.button(subject, "Stop", stop),
    actions.button(subject, "Delete", remove),
  );
}

function summary(service) {
  return facts({
    Kind: service.kind,
    Version: service.version,
    Namespace: service.namespace,
    Created: clock(service.created_at),
    "Replicas ready": replicas(service),
    Address: service.url,
    Traffic: service.weight !== null && `${service.weight}% of ${service.split_url}`,
    Model: service.models.length > 0 && models(service),
    Labels: Object.entries(service.labels)
      .map((pair) => pair.join("="))
      .join(", "),
  });
}

function log(visit, service, part) {
  const names = service.instances.map(({ name }) => name);
  const instance = names.find((name) => name === visit.query.get("instance")) ?? "";
  const choices = [["", "All instances"], ...names.map((name) => [name, name])];
  const rest = `'oarlock ${isNotebook(service) ? "notebook" : "serve"} logs' has them all.`;
  const view = (lines) =>
    lines.length ? logLines(lines, !instance && names.length > 1, rest) : quiet("Nothing has been printed yet.");
  return card(
    "Log",
    names.length > 1 && select("Instance", instance, choices, (instance) => visit.remember({ instance })),
    loaded(part("logs", { instance, tail: TAIL }, `logs ${instance}`), view),
  );
}

function instances(service) {
  const rows = service.instances.map((each) => [
    each.name,
    each.name,
    each.is_current ? each.status : `${each.status}, from before the update`,
    each.is_ready ? "Yes" : "No",
    each.restarts,
    when(each.created_at),
    each.gpus || "–",
    each.node ?? "–",
  ]);
  return rows.length
    ? table(["Name", "Status", "Ready", "Restarts", "Started", "GPUs", "Node"], rows)
    : quiet("It has none now.");
}
