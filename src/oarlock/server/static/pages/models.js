import { call, enc } from "../api.js";
import { h } from "../dom.js";
import { bytes, clock, count, number } from "../format.js";
import {
  badge,
  button,
  card,
  empty,
  facts,
  field,
  jobLink,
  loaded,
  modelLink,
  quiet,
  reason,
  select,
  table,
  when,
} from "../parts.js";
import { serviceLink } from "./services.js";

const MOST_VERSIONS = 20;
const pairs = (values, show) => Object.entries(values).map(([name, value]) => show(name, value));
const tags = (record) => pairs(record.tags, (name, value) => (value ? `${name}=${value}` : name)).join(", ");
const numbers = (values) => pairs(values, (name, value) => `${name} ${number(value)}`).join(", ");

export function modelsPage(visit) {
  const row = ({ model, version_count: versions }) => [
    model.name,
    modelLink(model.name),
    versions,
    model.versions[0]?.number ?? "–",
    h("span.long", {}, pairs(model.aliases, (alias, version) => `${alias}: ${version}`).join(", ") || "–"),
    when(model.updated_at),
    reason(model.description),
  ];
  const none = empty("No models yet", h("code", {}, "oarlock model create --name M --from-job JOB --path model.json"));
  const header = ["Name", "Versions", "Latest", "Aliases", "Changed", "Description"];
  const view = (models) => (models.length ? table(header, models.map(row)) : none);
  return () => [h("h1", {}, "Models"), h("div.card", {}, loaded(visit.feed("models"), view))];
}

export function modelPage(visit) {
  const path = `models/${visit.name}`;
  const form = { alias: "", version: undefined };
  return () => {
    const feed = visit.feed(path);
    if (feed.error?.status === 404)
      return empty("No such model", feed.error.message, h("a", { href: "#/models" }, "Go to the models"));
    return loaded(feed, (data) => {
      const { model } = data;
      const shown = model.versions.toReversed().slice(0, visit.query.has("all") ? undefined : MOST_VERSIONS);
      const older = model.versions.length - shown.length;
      const about = { Created: clock(model.created_at), Tags: tags(model), Description: model.description };
      return [
        h("h1", {}, model.name),
        h("div.card", { key: "facts" }, facts(about)),
        shown.length ? aliases(visit, path, model, form) : h("div.card", {}, quiet("It has no version yet.")),
        shown.map((version) => versionCard(visit, path, version, data)),
        older > 0 &&
          h(
            "div.row",
            {},
            button(`Show ${count(older, "older version")}`, () => visit.remember({ all: "shown" }), { key: "all" }),
          ),
      ];
    });
  };
}

// Each request names the version that was shown to have the alias, so it does nothing if another has it by then.
function aliases(visit, path, model, form) {
  const subject = (alias, holder) => ({
    name: `${model.name}@${alias}`,
    uid: `${alias} ${holder}`,
    path: `${path}/aliases/${enc(alias)}`,
    query: { held_by: String(holder) },
    stage: "",
  });
  const rows = pairs(model.aliases, (alias, holder) => [
    alias,
    h("code", {}, `${model.name}@${alias}`),
    holder,
    h(
      "div.row.end",
      {},
      visit.actions.button(subject(alias, holder), "Remove", {
        warning: "Whatever names it fails from then on. Running services keep their version.",
      }),
    ),
  ]);

  const choices = model.versions.toReversed().map((each) => [String(each.number), `Version ${each.number}`]);
  const version = Number(choices.some(([each]) => each === form.version) ? form.version : choices[0][0]);
  const alias = form.alias.trim();
  const holder = Object.hasOwn(model.aliases, alias) ? model.aliases[alias] : 0;
  const target = subject(alias, holder);
  const label = holder ? "Move" : "Add";
  const move = {
    key: "set",
    warning: holder && `It goes from version ${holder} to version ${version}. Running services keep their version.`,
    send: () => call("PUT", `${target.path}?held_by=${holder}`, { version }),
    then: () => (form.alias = ""),
  };
  const change = (name) => (value) => {
    form[name] = value;
    visit.draw();
  };
  const enter = (event) => {
    event.preventDefault(); // Otherwise the same key answers the question that it opens.
    event.target.closest("footer").querySelector("button").click();
  };
  const canSet = /[^.]/.test(alias) && holder !== version; // In a URL, a name of dots would stand for a folder.
  return card(
    "Aliases",
    null,
    rows.length
      ? table(["Alias", "Version", h("span.unseen", {}, "Actions")], rows)
      : quiet("No version has an alias."),
    h(
      "footer.row",
      {},
      field("Alias", form.alias, change("alias"), { placeholder: "champion", list: "aliases", enter }),
      h(
        "datalist",
        { id: "aliases" },
        Object.keys(model.aliases).map((each) => h("option", { key: each }, each)),
      ),
      select("Version", String(version), choices, change("version")),
      canSet ? visit.actions.button(target, label, move) : button(label, null, { key: "set", disabled: true }),
    ),
  );
}

function versionCard({ actions }, path, version, { services, job_uids: jobs }) {
  const { lineage, files } = version;
  const reference = `${version.name}:${version.number}`;
  const users = services?.filter(({ service }) => service.models.includes(reference));
  const stage = `${version.aliases} ${users?.length}`;
  const subject = { name: reference, uid: reference, path: `${path}/versions/${version.number}`, query: {}, stage };
  // Another job may have taken the name of one that is deleted.
  const job = ({ job, uid }) => (!uid || jobs.includes(uid) ? jobLink(job) : `${job} (deleted)`);
  const evaluations = version.evaluations.map((each) => [
    each.uid,
    job(each),
    badge(each.state),
    h("span.long", {}, each.dataset ?? "–"),
    h("span.long", {}, numbers(each.values) || "–"),
    each.missed.length ? h("span.missed.long", {}, each.missed.join(", ")) : "–",
  ]);
  return card(
    `Version ${version.number}`,
    [
      version.aliases.map((alias) => h("code", { key: alias }, `@${alias}`)),
      actions.button(subject, "Delete", { warning: "Its files are deleted too, and its number is not used again." }),
    ],
    facts({
      Created: clock(version.created_at),
      "Served by": users
        ? users.length > 0 &&
          users.map((row) => h("div", { key: row.service.uid }, serviceLink(row.service), " ", badge(row.state)))
        : "Not known: the services cannot be listed",
      Job: lineage && job(lineage),
      Source: !lineage && version.source,
      Files: files && `${files.entry || count(files.count, "file")}, ${bytes(files.size)}`,
      Digest: files && h("span", { title: files.digest }, files.digest.replace(/^\w+:/, "").slice(0, 12)),
      Commit: lineage?.commit && `${lineage.commit.slice(0, 12)}${lineage.dirty ? ", with changes" : ""}`,
      Image: lineage?.image,
      "Last metrics": lineage && numbers(lineage.metrics),
      Command: lineage?.command,
      Tags: tags(version),
      Description: version.description,
    }),
    evaluations.length > 0 && table(["Evaluation", "State", "Data", "Results", "Missed"], evaluations),
  );
}
