// The buttons that change a job, a cron, a model or a service. Each acts on the very one that it was drawn for, and once.

import { call, enc, intend, url } from "./api.js";
import { isFinished } from "./format.js";
import { ask, tell, withdraw } from "./overlays.js";
import { button } from "./parts.js";

// A subject is what buttons act on. A refusal is out of date once its `stage` has changed. That leaves out the steps of
// starting up, which pass before a refusal can be read. Its `query` tells the server which one is meant, and is
// by default its uid.
export const jobSubject = (job) => ({
  name: job.name,
  uid: job.uid,
  path: `jobs/${enc(job.name)}`,
  stage: `${isFinished(job)} ${job.state === "SUSPENDED"}`,
});

export const cronSubject = ({ name, uid, suspended, runs }) => ({
  name,
  uid,
  path: `crons/${enc(name)}`,
  stage: [suspended, ...runs.filter((run) => !isFinished(run)).map((run) => run.uid)].join(" "),
});

// The actions of one visit.
export class Actions {
  #visit;
  #busy = new Map(); // The label of the running action, by its subject's uid.
  #lost = new Map(); // The intents whose answers were lost, by offer.
  #offers = new Set();
  #stages = new Map(); // The stage of each subject that is shown, by its uid.
  #asked;
  #refusal;

  constructor(visit) {
    this.#visit = visit;
  }

  // `verb` ends the route's path, and Delete has none. With a `warning` it asks first. One that `starts` a job sends an
  // idempotency key. `then` gets the answer, unless the user has gone to another page. `send` makes a request of
  // another form.
  button(subject, label, { verb, warning, starts, then, send, key = label }) {
    const offer = `${label} ${subject.uid}`;
    this.#offers.add(offer);
    this.#stages.set(subject.uid, subject.stage);
    const click = async () => {
      if (warning) {
        this.#asked = { offer, label, subject };
        const isAgreed = await ask(label, `${label} ${subject.name}?`, warning);
        this.#asked = undefined;
        if (!isAgreed) return;
      }
      await this.#act(subject, label, offer, { verb, starts, then, send, key });
    };
    const running = this.#busy.get(subject.uid);
    const attributes = { key, disabled: Boolean(running), class: verb || send ? undefined : "danger" };
    return button(running?.key === key ? `${running.label}…` : label, click, attributes);
  }

  pause(subject, isPaused) {
    const label = isPaused ? "Resume" : "Suspend";
    return this.button(subject, label, { verb: label.toLowerCase(), key: "pause" });
  }

  // Runs `draw`, and then takes away a question or a refusal that no longer fits what the page shows.
  review(draw) {
    this.#offers.clear();
    this.#stages.clear();
    draw();
    if (this.#asked && !this.#offers.has(this.#asked.offer)) {
      const { label, subject } = this.#asked;
      this.#asked = this.#refusal = undefined;
      withdraw();
      tell(`${label} was not done`, `${subject.name} has ended, gone or been replaced since you were asked.`);
    }
    if (this.#refusal && this.#refusal.stage !== this.#stages.get(this.#refusal.uid)) this.#clear();
  }

  #clear() {
    this.#refusal = undefined;
    tell();
  }

  async #act(subject, label, offer, { then, key, ...how }) {
    const visit = this.#visit;
    this.#busy.set(subject.uid, { label, key });
    this.#clear();
    visit.draw();
    const { data, error, isUnknown } = await this.#send(subject, offer, how);
    if (!error && visit.isCurrent) then?.(data);
    await visit.refresh(); // Until then, the buttons are those of the old state.
    this.#busy.delete(subject.uid);
    visit.draw();
    if (!error) return;
    const advice = this.#lost.has(offer) ? [`Press ${label} again to find out. That starts no second job.`] : [];
    const title = isUnknown ? `It is not known whether ${label} was done` : `${label} failed`;
    tell(`${title} for ${subject.name}`, error.message, ...advice);
    const stage = this.#stages.get(subject.uid);
    this.#refusal = isUnknown || stage === undefined ? undefined : { uid: subject.uid, stage };
  }

  async #send({ path, uid, query: which = { uid } }, offer, { verb, starts, send }) {
    const earlier = this.#lost.get(offer);
    let intent;
    try {
      intent = starts && (await intend(earlier));
    } catch (error) {
      if (error.isForgotten) this.#lost.delete(offer);
      return { error, isUnknown: Boolean(earlier) };
    }
    this.#lost.delete(offer);
    try {
      if (send) return { data: await send() };
      const query = { ...which, key: intent?.key };
      return { data: await (verb ? call("POST", url(`${path}/${verb}`, query)) : call("DELETE", url(path, query))) };
    } catch (error) {
      if (error.isLost && intent) this.#lost.set(offer, intent);
      return { error, isUnknown: error.isLost };
    }
  }
}
