// Every live call, the most urgent first, beside the feed of alerts.
import { CallModel } from "./call-model.js";
import { alertItem } from "./call-view.js";
import { emotionChip, fill, h, keepingFocus, throttled } from "./dom.js";
import { capital, who } from "./words.js";

const TREND_TURNS = 24;
const FEED_LENGTH = 60;
const LINGER_MS = 60_000; // how long a finished call stays on the wall
const CARDS_A_PASS = 60; // more would hold up the page
const FILTERS = {
  "All calls": () => true,
  "With an alert": (call) => call.state === "live" && call.raised.size > 0,
  "Sounding negative": (call) => [...call.latest.values()].some((turn) => turn.sentiment < -0.4),
  "Still live": (call) => call.state === "live",
};

export const callLink = (id) => `#call=${encodeURIComponent(id)}`;

export class Wall {
  #entries = new Map(); // by call id: { call, card, timer }
  #changed = new Set();
  #cards = h("div", { class: "cards" });
  #counts = h("p", { class: "status" });
  #empty = h("div", { class: "empty" });
  #feed = h("div", { class: "feed", role: "log", "aria-label": "Alerts" });
  #update = throttled(() => this.draw(), 400);
  #search = h("input", { type: "search", placeholder: "Find a call", "aria-label": "Find a call", oninput: () => this.draw() });
  #filter = h("select", { "aria-label": "Filter", onchange: () => this.draw() }, Object.keys(FILTERS).map((name) => h("option", {}, name)));
  element = h("div", { class: "wall" },
    h("section", {},
      h("div", { class: "bar" }, h("h1", { tabindex: -1 }, "Live calls"), this.#counts, h("div", { class: "actions" }, this.#search, this.#filter)),
      this.#empty, this.#cards),
    h("aside", { class: "panel" }, h("h2", {}, "Alerts"), this.#feed));

  /** On each connection the server names its live calls again; any others are gone. */
  connected() {
    for (const entry of this.#entries.values()) {
      if (entry.call.state !== "live") continue;
      entry.call.state = "lost";
      this.#touch(entry);
    }
  }

  apply(event) {
    if (!this.#entries.has(event.call)) {
      if (event.type === "gap") return;
      const card = h("a", { class: "card", href: callLink(event.call), "data-key": event.call });
      this.#entries.set(event.call, { call: new CallModel(event.call, TREND_TURNS), card });
    }
    const entry = this.#entries.get(event.call);
    entry.call.apply(event);
    if (event.type === "alert") this.#announce(event);
    this.#touch(entry);
  }

  #touch(entry) {
    clearTimeout(entry.timer);
    if (entry.call.state !== "live") entry.timer = setTimeout(() => this.#forget(entry), LINGER_MS);
    this.#changed.add(entry);
    this.#update();
  }

  #forget(entry) {
    entry.card.remove();
    this.#entries.delete(entry.call.id);
    this.#changed.delete(entry);
    this.#update();
  }

  #announce(alert) {
    const key = JSON.stringify([alert.call, alert.seq, alert.time]);
    if ([...this.#feed.children].some((item) => item.dataset.alert === key)) return; // told again on reconnecting
    this.#feed.prepend(h("a", { href: callLink(alert.call), "data-alert": key }, alertItem(alert, h("span", { class: "name" }, alert.call))));
    this.#feed.children[FEED_LENGTH]?.remove();
  }

  draw() {
    const all = [...this.#entries.values()];
    const live = all.filter(({ call }) => call.state === "live");
    const alerted = live.filter(({ call }) => call.raised.size).length;
    document.title = `${alerted ? `(${alerted}) ` : ""}erc-stream`;
    if (!this.element.isConnected) return;
    for (const entry of [...this.#changed].slice(0, CARDS_A_PASS)) {
      this.#changed.delete(entry);
      drawCard(entry);
    }
    if (this.#changed.size) setTimeout(() => this.draw(), 30);
    const text = this.#search.value.trim().toLowerCase();
    const choice = this.#filter.value;
    const wanted = Object.hasOwn(FILTERS, choice) ? FILTERS[choice] : (call) => tags(call).includes(choice);
    const choices = [...new Set([...Object.keys(FILTERS), ...[choice, ...all.flatMap(({ call }) => tags(call))].sort()])];
    if (choices.join() !== [...this.#filter.options].map(({ value }) => value).join()) {
      fill(this.#filter, choices.map((value) => h("option", { value, selected: value === choice }, value)));
    }
    const shown = all
      .filter(({ call, card }) => card.firstChild && wanted(call) && [call.id, ...tags(call)].join("\n").toLowerCase().includes(text))
      .sort((a, b) => b.urgency - a.urgency);
    keepingFocus(this.#cards, () => arrange(this.#cards, shown.map(({ card }) => card)));
    fill(this.#counts, `${live.length} live`, alerted > 0 && h("span", { class: "state alerted" }, `${alerted} with an alert`));
    this.#empty.hidden = shown.length > 0;
    fill(this.#empty, h("h2", {}, all.length ? "No call matches" : "No live calls"), h("p", { class: "hint" },
      all.length ? "Try another search or filter." : "Calls appear here as they connect. To try it, use your microphone, or drop a recording on this page."));
  }
}

const tags = (call) => Object.entries(call.metadata).map(([key, value]) => `${capital(key)}: ${value}`);

function drawCard(entry) {
  const { call, card } = entry;
  const alerts = call.state === "live" ? [...call.raised.values()] : [];
  const scored = call.parties.filter((party) => party.scored);
  const said = call.turns.findLast((turn) => turn.emotion && turn.text)?.text;
  entry.urgency = call.urgency;
  card.className = `card ${call.state}${alerts.length ? " alerted" : ""}`;
  fill(card,
    h("div", { class: "top" }, h("b", { class: "name" }, call.id),
      h("span", { class: "hint" }, { ended: "Ended · ", lost: "Lost · " }[call.state], call.length)),
    tags(call).length > 0 && h("span", { class: "hint name" }, tags(call).join(" · ")),
    scored.map((party) => {
      const turn = call.latest.get(party.speaker);
      return h("div", { class: "top" }, who(party), turn ? emotionChip(turn) : h("span", { class: "hint" }, "has not spoken"));
    }),
    said && h("span", { class: "hint name" }, `“${said}”`),
    h("div", { class: "trend", "aria-hidden": "true" }, call.turns.filter((turn) => turn.emotion).map((turn) =>
      h("i", { class: turn.sentiment < 0 ? "down" : "up", "data-emotion": turn.emotion, share: Math.abs(turn.sentiment) }))),
    alerts.length > 0 && h("b", { class: "reason" }, `! ${capital([...new Set(alerts.map(({ rule }) => rule))].join(", "))}`));
}

/** Put `cards` in order, and touch none that is already in place. */
function arrange(parent, cards) {
  const wanted = new Set(cards);
  for (const card of [...parent.children]) if (!wanted.has(card)) card.remove();
  let next = parent.firstChild;
  for (const card of cards) {
    if (card === next) next = next.nextSibling;
    else parent.insertBefore(card, next);
  }
}
