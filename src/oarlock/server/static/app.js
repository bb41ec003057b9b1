import { call, url } from "./api.js";
import { h, render } from "./dom.js";
import { comparePage } from "./pages/compare.js";
import { jobPage } from "./pages/job.js";
import { evaluationsPage, jobsPage } from "./pages/jobs.js";
import { schedulesPage } from "./pages/schedules.js";
import { submitPage } from "./pages/submit.js";
import { empty, problem } from "./parts.js";

const PAGES = {
  jobs: jobsPage,
  evaluations: evaluationsPage,
  schedules: schedulesPage,
  compare: comparePage,
  submit: submitPage,
};
const POLL = 1500;
const main = document.querySelector("main");
const about = { kinds: [] };

// One visit to a page. A page is a function of this that returns its view, another function.
class Visit {
  about = about;
  #feeds = new Map();
  #wanted = new Set();

  constructor() {
    const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
    [this.section, this.name] = (path || "jobs").split("/");
    this.query = new URLSearchParams(query);
  }

  // What a route gives: `{data, error}`, polled for as long as the view asks for it. A new `stage` asks again at once,
  // and with `once` only that does. Feeds that share a `slot` show the last one's data until their own has come.
  feed(path, { slot = path, stage = "", once = false } = {}) {
    const feed = this.#feeds.get(slot) ?? this.#feeds.set(slot, {}).get(slot);
    this.#wanted.add(slot);
    if (feed.path !== path || feed.stage !== stage) this.#load(Object.assign(feed, { slot, path, stage, once }));
    return feed;
  }

  async #load(feed) {
    clearTimeout(feed.timer);
    const began = performance.now();
    const turn = (feed.turn = {});
    const news = await call("GET", feed.path).then(
      (data) => ({ data, error: undefined }),
      (error) => ({ error }),
    );
    if (feed.turn !== turn || visit !== this || this.#feeds.get(feed.slot) !== feed) return;
    Object.assign(feed, news, news.error?.status === 404 && { data: undefined });
    const again = () => {
      if (visit !== this || this.#feeds.get(feed.slot) !== feed) return;
      if (document.hidden) feed.timer = setTimeout(again, POLL);
      else this.#load(feed);
    };
    if (!feed.once || feed.error) feed.timer = setTimeout(again, Math.max(POLL, 4 * (performance.now() - began)));
    this.draw();
  }

  // Keeps filters in the address, so that Back and a reload return to them.
  remember(changes) {
    const given = { ...Object.fromEntries(this.query), ...changes };
    history.replaceState(null, "", url(`#/${[this.section, this.name].filter(Boolean).join("/")}`, given));
    this.query = new URLSearchParams(location.hash.split("?")[1]);
    this.draw();
  }

  async act(label, method, path, then) {
    if (this.busy) return;
    Object.assign(this, { busy: label, failure: undefined }).draw();
    await call(method, path).then(then, (error) => (this.failure = error));
    this.busy = undefined;
    await Promise.all([...this.#feeds.values()].map((feed) => this.#load(feed)));
  }

  draw() {
    if (visit !== this) return;
    const logs = [...main.querySelectorAll(".log")];
    const scrolledUp = logs.filter((log) => log.scrollHeight - log.scrollTop - log.clientHeight > 30);
    this.#wanted.clear();
    const view = this.view();
    for (const slot of this.#feeds.keys()) if (!this.#wanted.has(slot)) this.#feeds.delete(slot);
    render(main, h("div.stack", {}, problem(this.failure), view));
    for (const log of main.querySelectorAll(".log")) if (!scrolledUp.includes(log)) log.scrollTop = log.scrollHeight;
    document.title = [main.querySelector("h1")?.textContent, "Oarlock"].filter(Boolean).join(" · ");
  }
}

let visit;

function open() {
  visit = new Visit();
  const page =
    visit.section === "jobs" && visit.name ? jobPage : Object.hasOwn(PAGES, visit.section) && PAGES[visit.section];
  visit.view = page ? page(visit) : () => empty("There is no such page", h("a", { href: "#/jobs" }, "Go to the jobs"));
  for (const link of document.querySelectorAll("nav a"))
    link.ariaCurrent = link.hash === `#/${visit.section}` ? "page" : null;
  render(main);
  visit.draw();
}

addEventListener("hashchange", () => {
  open();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target === search) return;
  event.preventDefault();
  search.focus();
});
document.querySelector("#skip").onclick = () => main.focus();

const theme = document.querySelector("#theme");
theme.value = document.documentElement.dataset.theme = localStorage.theme ?? "";
theme.onchange = () => (localStorage.theme = document.documentElement.dataset.theme = theme.value);

open();
call("GET", "about").then(
  (data) => {
    document.querySelector("#location").textContent = `On ${Object.assign(about, data).location}`;
    visit.draw();
  },
  () => {}, // The page's own requests report the same trouble.
);
