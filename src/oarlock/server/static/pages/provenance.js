import { h } from "../dom.js";
import { button, card, facts, loaded, table } from "../parts.js";

export function provenance(visit, job, path) {
  const showsPackages = visit.query.has("packages");
  // In a cluster this reads a pod's log, so it is asked for only when there may be news, and not at every poll.
  const stage = `${job.state} ${job.attempt} ${showsPackages}`;
  const feed = visit.feed(`${path}/provenance`, { slot: `${job.uid} provenance`, stage, once: true });
  const toggle = button(
    showsPackages ? "Hide packages" : "Packages",
    () => visit.remember({ packages: showsPackages ? "" : "shown" }),
    { key: "packages", "aria-expanded": showsPackages },
  );
  const view = ({ summary, provenance: { packages } }) => [facts(summary), showsPackages && versions(packages)];
  return card("What ran", toggle, loaded(feed, view));
}

function versions(packages) {
  const rows = Object.entries(packages).map(([name, version]) => [name, name, version]);
  return rows.length > 0 ? table(["Package", "Version"], rows) : h("p.faint", {}, "No packages are recorded.");
}
