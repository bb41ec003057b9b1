// The box that sends a service one request, through the server. What is typed there is stored nowhere.

import { call } from "../api.js";
import { h } from "../dom.js";
import { rounded } from "../format.js";
import { button, card, field, grow, problem } from "../parts.js";

const SPEAK_THE_PROTOCOL = ["model", "triton", "kserve"];
const MOST_VALUES = 200_000;
const MOST_SHOWN = 100_000;
const FILLERS = { BOOL: false, BYTES: "text" };

// Returns a view of the service and of the route that reaches it.
export function requestBox(visit) {
  let box;
  return (service, route) => {
    if (box?.uid !== service.uid) box = new Box(visit, service, route);
    return box.view(service);
  };
}

class Box {
  #visit;
  #route;
  #modelPath;
  #form;
  #example = "";
  #exampleFor;
  #note;
  #outcome = {};
  #isSending = false;

  constructor(visit, service, route) {
    [this.uid, this.#visit, this.#route] = [service.uid, visit, route];
    const name = (service.kind === "triton" && service.model_name) || service.name;
    this.#modelPath = SPEAK_THE_PROTOCOL.includes(service.kind) && `/v2/models/${name}`;
    this.#form = { path: this.#modelPath ? `${this.#modelPath}/infer` : "/", token: "", body: "" };
  }

  view(service) {
    const [form, isReady, { reply, error }] = [this.#form, service.available > 0, this.#outcome];
    const served = String(service.models);
    if (isReady && this.#modelPath && this.#exampleFor !== served) {
      this.#exampleFor = served;
      this.#fill(false);
    }
    const send = () => isReady && this.#send();
    const change = (name) => (value) => {
      form[name] = value;
      this.#visit.draw();
    };
    const body = h("textarea.plain", {
      "aria-label": "Body",
      rows: 6,
      spellcheck: "false",
      placeholder: "JSON to POST. Without it, the request is a GET.",
      value: form.body,
      oninput: (event) => change("body")(event.target.value),
      onkeydown: (event) => void (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.repeat && send()),
    });
    const controls = h(
      "div.row",
      {},
      field(form.body.trim() ? "POST" : "GET", form.path, change("path"), {
        "aria-label": "Path",
        size: 34,
        enter: send,
      }),
      field("Token", form.token, change("token"), { type: "password", placeholder: "If it asks for one", enter: send }),
      grow,
      this.#modelPath && button("Fill in an example", () => this.#fill(true), { disabled: !isReady }),
      button(this.#isSending ? "Send…" : "Send", send, {
        key: "send",
        class: "primary",
        disabled: !isReady || this.#isSending,
      }),
    );
    const note = isReady ? this.#note : "It takes requests once a replica is ready.";
    const outcome = h("div", { role: "status" }, problem(error), reply && replyNote(reply));
    return card(
      "Try a request",
      null,
      h("div.stack.padded", {}, note && h("p.faint", {}, note), body, controls, outcome),
    );
  }

  #request(path, body) {
    return call("POST", this.#route, { path, body, token: this.#form.token.trim() });
  }

  async #send() {
    if (this.#isSending) return;
    const { path, body } = this.#form;
    [this.#isSending, this.#outcome] = [true, {}];
    this.#visit.draw();
    this.#outcome = await this.#request(path.trim() || "/", body.trim() ? body : null).then(
      (reply) => ({ reply }),
      (error) => ({ error }),
    );
    this.#isSending = false;
    this.#visit.draw();
  }

  // Unless the user `isAsking` for it, an example never takes the place of what they have typed.
  async #fill(isAsking) {
    const { text, note } = await this.#request(this.#modelPath, null)
      .then(exampleFrom)
      .catch((error) => ({ note: `There is no example: ${error.message}` }));
    if (text && (isAsking || this.#form.body === this.#example)) this.#form.body = this.#example = text;
    this.#note = note;
    this.#visit.draw();
  }
}

function exampleFrom({ status, text }) {
  if (status === 401) return { note: "It asks for a token. Give that, and then fill in an example." };
  if (status !== 200) return { note: `There is no example: asked for the model's description, it answered ${status}.` };
  const described = JSON.parse(text).inputs ?? [];
  const inputs = described.length ? described : [{ name: "input", datatype: "FP32", shape: [1, 1] }];
  const lines = inputs.map(({ name, datatype, shape: sizes }) => {
    const shape = sizes.map((size) => (size < 0 ? 1 : size));
    const length = shape.reduce((product, size) => product * size, 1);
    if (length > MOST_VALUES) throw new Error(`${name} has too many values for this box.`);
    return `  ${JSON.stringify({ name, datatype, shape, data: Array(length).fill(FILLERS[datatype] ?? 0) })}`;
  });
  const note = !described.length && "The model does not describe its inputs, so change the example to fit them.";
  return { text: `{"inputs": [\n${lines.join(",\n")}\n]}`, note };
}

// The text is shown as it came, since parsing it would round large integers.
function replyNote({ status, seconds, text, is_cut: isCut }) {
  return h(
    "section.note.reply",
    { class: status < 400 ? "good" : "bad", "aria-label": "Answer" },
    h("h2", {}, `Status ${status}, in ${rounded(seconds * 1000, 3)} ms`),
    text && h("pre", { tabindex: 0 }, text.slice(0, MOST_SHOWN)),
    (isCut || text.length > MOST_SHOWN) && h("p.faint", {}, "This is only the start of the answer."),
  );
}
