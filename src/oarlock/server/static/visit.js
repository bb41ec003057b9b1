import { Actions } from "./actions.js";
import { call, url } from "./api.js";
import { h, render } from "./dom.js";
import { tell, withdraw } from "./overlays.js";
import { Place } from "./place.js";

const POLL = 1500;
const main = document.querySelector("main");

// One visit to a page. A page is a function of this that returns its view, another function.
export class Visit {
  actions = new Actions(this);
  place = new Place();
  #hasLeft = false;
  #feeds = new Map();
  #wanted = new Set();

  constructor(about) {
    const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
    [this.section, this.name] = (path || "jobs").split("/");
    this.query = new URLSearchParams(query);
    this.about = about;
  }

  // The address changes a moment before the event that says so.
  get isCurrent() {
    return !this.#hasLeft && location.href === this.place.address;
  }

  leave() {
    this.#hasLeft = true;
    this.place.save();
    withdraw();
    tell();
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
    const isWanted = () => !this.#hasLeft && this.#feeds.get(feed.slot) === feed;
    const news = await call("GET", feed.path).then(
      (data) => ({ data, error: undefined }),
      (error) => ({ error }),
    );
    if (feed.turn !== turn || !isWanted()) return;
    Object.assign(feed, news, news.error?.status === 404 && { data: undefined });
    const again = () => {
      if (!isWanted()) return;
      if (document.hidden) feed.timer = setTimeout(again, POLL);
      else this.#load(feed);
    };
    if (!feed.once || feed.error) feed.timer = setTimeout(again, Math.max(POLL, 4 * (performance.now() - began)));
    this.draw();
  }

  // Asks every feed again, and waits for the first, which has the state of what the page is about.
  async refresh() {
    if (this.isCurrent) await [...this.#feeds.values()].map((feed) => this.#load(feed))[0];
  }

  // Keeps filters in the address, so that Back and a reload return to them.
  remember(changes) {
    const given = { ...Object.fromEntries(this.query), ...changes };
    this.place.claim(url(`#/${[this.section, this.name].filter(Boolean).join("/")}`, given));
    this.query = new URLSearchParams(location.hash.split("?")[1]);
    this.draw();
  }

  draw() {
    if (!this.isCurrent) return;
    this.#wanted.clear();
    this.actions.review(() => this.place.keep(() => render(main, h("div.page", {}, this.view()))));
    for (const slot of this.#feeds.keys()) if (!this.#wanted.has(slot)) this.#feeds.delete(slot);
    if ([...this.#feeds.values()].every((feed) => "error" in feed)) this.place.settle();
    document.title = [main.querySelector("h1")?.textContent, "Oarlock"].filter(Boolean).join(" · ");
  }
}
