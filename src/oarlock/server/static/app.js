import { call } from "./api.js";
import { h, render } from "./dom.js";
import { comparePage } from "./pages/compare.js";
import { jobPage } from "./pages/job.js";
import { evaluationsPage, jobsPage } from "./pages/jobs.js";
import { modelPage, modelsPage } from "./pages/models.js";
import { pipelinePage, pipelinesPage } from "./pages/pipelines.js";
import { schedulesPage } from "./pages/schedules.js";
import { servicePage, servicesPage } from "./pages/services.js";
import { submitPage } from "./pages/submit.js";
import { sweepPage, sweepsPage } from "./pages/sweeps.js";
import { empty } from "./parts.js";
import { Visit } from "./visit.js";

const PAGES = {
  jobs: jobsPage,
  sweeps: sweepsPage,
  pipelines: pipelinesPage,
  evaluations: evaluationsPage,
  models: modelsPage,
  services: servicesPage,
  notebooks: servicesPage,
  schedules: schedulesPage,
  compare: comparePage,
  submit: submitPage,
};
const NAMED_PAGES = {
  jobs: jobPage,
  sweeps: sweepPage,
  pipelines: pipelinePage,
  models: modelPage,
  services: servicePage,
  notebooks: servicePage,
};
const main = document.querySelector("main");
const about = { kinds: [] };
let visit;

function open() {
  visit?.leave();
  visit = new Visit(about);
  const pages = visit.name ? { ...PAGES, ...NAMED_PAGES } : PAGES;
  const page = Object.hasOwn(pages, visit.section) && pages[visit.section];
  visit.view = page ? page(visit) : () => empty("There is no such page", h("a", { href: "#/jobs" }, "Go to the jobs"));
  const section = visit.section === "notebooks" ? "services" : visit.section;
  for (const link of document.querySelectorAll("nav a"))
    link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  render(main);
  scrollTo(0, 0);
  visit.draw();
}

addEventListener("hashchange", () => {
  open();
  main.focus({ preventScroll: true });
});
// A link to the page that is open starts no visit, but wipes the state of its entry in the history.
addEventListener("popstate", () => history.state || (visit.isCurrent && visit.place.claim()));
addEventListener("pagehide", () => visit.place.save());
for (const input of ["wheel", "pointerdown", "keydown"]) addEventListener(input, () => visit.place.settle());
addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target === search) return;
  event.preventDefault();
  search.focus();
});
document.querySelector("#skip").onclick = () => main.focus();

const theme = document.querySelector("#theme");
theme.value = document.documentElement.dataset.theme = localStorage.theme ?? "";
theme.onchange = () => {
  localStorage.theme = document.documentElement.dataset.theme = theme.value;
  visit.draw(); // A canvas keeps the colours that it was drawn with.
};

open();
call("GET", "about").then(
  (data) => {
    document.querySelector("#location").textContent = `On ${Object.assign(about, data).location}`;
    visit.draw();
  },
  () => {}, // The page's own requests report the same trouble.
);
