// <erc-cue call="ID" token="TOKEN">: one quiet cue for an agent, about how the other party sounds.
import { CallModel } from "./call-model.js";
import { subscribe } from "./client.js";
import { h } from "./dom.js";
import { mark, unsure, verdict, who } from "./words.js";

const STYLE = new CSSStyleSheet();
STYLE.replaceSync(`
  :host { display: inline-block; font: inherit; }
  :host([hidden]) { display: none; }
  div { padding: .3em .85em; border: 1px solid #8888; border-radius: 2em; }
  i { margin-right: .5em; font-style: normal; font-size: .8em; }
  .unsure, .idle { border-style: dashed; }
  .alerted { border-color: var(--erc-alert, #c62f35); background: var(--erc-alert, #c62f35); color: #fff; font-weight: 600; }
`);
const IDLE = { waiting: "Waiting for the call", live: "Listening", ended: "The call has ended", lost: "The call was lost" };

class Cue extends HTMLElement {
  static observedAttributes = ["call", "server", "token"];
  #connected = false;
  #subscription = null;
  #icon = h("i", { "aria-hidden": "true" });
  #text = h("span");
  // Only alerts are read out: every turn would talk over the caller.
  #spoken = h("span", { role: "status" });
  #cue = h("div", { part: "cue" }, this.#icon, this.#text, this.#spoken);

  constructor() {
    super();
    const root = this.attachShadow({ mode: "open" });
    root.adoptedStyleSheets = [STYLE];
    root.append(this.#cue);
  }

  static {
    for (const name of this.observedAttributes) {
      Object.defineProperty(this.prototype, name, {
        get() { return this.getAttribute(name); },
        set(value) { value == null ? this.removeAttribute(name) : this.setAttribute(name, value); },
      });
    }
  }

  attributeChangedCallback(name, before, now) {
    // A connection outlasts its token, so a new one matters only when there is none.
    if (this.#subscription && before !== now && !(name === "token" && this.#connected)) this.connectedCallback();
  }

  disconnectedCallback() {
    this.#subscription?.close();
    this.#subscription = null;
  }

  connectedCallback() {
    this.disconnectedCallback();
    // A property that was set before this module loaded would hide the class's own.
    for (const name of Cue.observedAttributes.filter((each) => Object.hasOwn(this, each))) {
      const value = this[name];
      delete this[name];
      this[name] = value;
    }
    const call = new CallModel(this.call, 1);
    this.#connected = false;
    this.#draw(call, true);
    this.#subscription = !call.id ? { close() {} } : subscribe({
      server: this.server ?? undefined,
      call: call.id,
      recent: 1,
      types: ["call_start", "turn", "alert", "call_end"],
      token: () => this.token,
      onStatus: (status) => {
        this.#connected = false; // until it has caught up
        if (status === "connected") call.reconnected();
        else this.#draw(call, false);
      },
      onHeartbeat: (now, first) => {
        this.#connected = true;
        call.tick(now, first);
        if (first) this.#draw(call, true);
      },
      onEvent: (event) => {
        call.apply(event);
        if (this.#connected) this.#draw(call, true);
      },
      onRefused: (detail) => this.dispatchEvent(new CustomEvent("erc-refused", { detail, bubbles: true, composed: true })),
    });
  }

  #draw(call, connected) {
    const live = connected && call.state === "live";
    const theirs = ({ role }) => live && role !== "agent";
    const turn = [...call.latest.values()].filter(theirs).sort((a, b) => a.turn - b.turn).at(-1);
    const alert = [...call.raised.values()].find((each) => theirs(each) && each.kind === "emotion");
    this.#icon.textContent = alert ? "!" : mark(turn?.emotion);
    const text = turn ? `${who(turn)} ${verdict(turn)}` : connected ? IDLE[call.state] : "Not connected";
    const warning = alert ? `${who(alert)}: ${alert.rule}` : "";
    if (this.#spoken.textContent !== warning) this.#spoken.textContent = warning;
    this.#text.textContent = alert ? "" : text;
    this.#cue.className = alert ? "alerted" : !turn ? "idle" : unsure(turn) ? "unsure" : "";
  }
}

if (!customElements.get("erc-cue")) customElements.define("erc-cue", Cue);
