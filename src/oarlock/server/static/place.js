// Where the user was in one entry of the browser's history, so that Back and a reload return there. The browser cannot
// do that itself, since the content comes after the page has loaded.

import { recall, store } from "./stored.js";

const MOST_PLACES = 100;
const PANES = [".log", "textarea"];
const isAtEnd = (pane) => pane.scrollHeight - pane.scrollTop - pane.clientHeight <= 30;

history.scrollRestoration = "manual";

export class Place {
  #id = history.state?.id ?? crypto.randomUUID();
  #goal;

  constructor() {
    const { scroll, kept = {} } = recall("places")?.[this.#id] ?? {};
    this.#goal = scroll;
    this.kept = kept; // A page puts here what else it wants back.
    this.claim();
  }

  claim(address = location.href) {
    history.replaceState({ id: this.#id }, "", address);
    this.address = location.href;
  }

  save() {
    const panes = PANES.map((selector) => document.querySelector(selector));
    const tops = panes.map((pane) => (!pane || (pane.matches(".log") && isAtEnd(pane)) ? null : pane.scrollTop));
    const others = Object.entries(recall("places") ?? {}).filter(([id]) => id !== this.#id);
    const own = { scroll: this.#goal ?? { page: scrollY, tops }, kept: this.kept };
    store("places", Object.fromEntries([...others.slice(1 - MOST_PLACES), [this.#id, own]]));
  }

  // Runs `draw`. A log that was at its end stays there, and the rest goes back to where it was left.
  keep(draw) {
    const scrolledUp = [...document.querySelectorAll(".log")].filter((log) => !isAtEnd(log));
    draw();
    for (const log of document.querySelectorAll(".log"))
      if (!scrolledUp.includes(log)) log.scrollTop = log.scrollHeight;
    if (!this.#goal) return;
    scrollTo(0, this.#goal.page);
    this.#goal.tops.forEach((top, at) => top === null || document.querySelector(PANES[at])?.scrollTo({ top }));
  }

  // Ends the way back, once all content has come or the user has taken over.
  settle() {
    this.#goal = undefined;
  }
}
