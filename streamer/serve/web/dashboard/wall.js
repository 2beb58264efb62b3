// Every live call, the most urgent first, beside the feed of alerts.
import { amend, callLink, route } from "./address.js";
import { CallModel } from "./call-model.js";
import { arrange, emotionChip, h, hint, patch, pointerHold, throttled } from "./dom.js";
import { Feed } from "./feed.js";
import { capital, tags, who } from "./words.js";

const TREND_TURNS = 24;
const LINGER_S = 60; // how long a finished call stays on the wall; as on the server
const CARDS_A_PASS = 60; // more would hold up the page
const FILTERS = {
  "All calls": () => true,
  "With an alert": (call) => call?.state === "live" && call.raised.size > 0,
  "Sounding negative": (call) => [...(call?.latest.values() ?? [])].some((turn) => turn.sentiment < -0.4),
  "Still live": (call) => call?.state === "live",
};
const [UNFILTERED] = Object.keys(FILTERS);

// Asking for `hindsight` makes the server work it out.
export const WALL_EVENTS = { types: ["call_start", "turn", "alert", "call_end", "hindsight"], recent: TREND_TURNS, feed: 1 };

export class Wall {
  #entries = new Map(); // by call id: { call, card, clock, urgency }
  #changed = new Set();
  #catchingUp = true;
  feed = new Feed((alert) => this.#passes(alert.call, alert, this.#callOf(alert)), () => this.#refilter());
  #cards = h("div", { class: "cards" });
  #held = pointerHold(this.#cards);
  #counts = h("p", { class: "status" });
  #empty = h("div", { class: "empty" });
  #update = throttled(() => this.draw(), 400);
  #search = h("input", { type: "search", placeholder: "Find a call", "aria-label": "Find a call", oninput: () => this.#refilter() });
  #filter = h("select", { "aria-label": "Filter", onchange: () => this.#refilter(), onpointerdown: () => this.#listChoices() });
  element = h("div", { class: "wall" },
    h("section", {},
      h("div", { class: "bar" }, h("h1", { tabindex: -1 }, "Live calls"), this.#counts, h("div", { class: "actions" }, this.#search, this.#filter)),
      this.#empty, this.#cards),
    this.feed.element);

  async open() {
    this.#search.value = route().get("find") ?? "";
    this.feed.openOnly.checked = route().has("open");
    this.#listChoices(route().get("filter") ?? UNFILTERED);
    for (this.draw(); this.#changed.size && this.element.isConnected && !this.#catchingUp; this.draw()) {
      await new Promise((resume) => setTimeout(resume));
    }
  }

  reconnected() {
    this.#catchingUp = true;
    this.feed.reconnected();
    for (const { call } of this.#entries.values()) call.reconnected();
  }

  /** The server's heartbeat moves the clocks, so they stop when it does. */
  tick(now, caughtUp) {
    this.#catchingUp = false;
    for (const [id, entry] of this.#entries) {
      entry.call.tick(now, caughtUp);
      if (caughtUp) this.#changed.add(entry);
      if (entry.call.state === "live" || now - entry.call.overAt < LINGER_S) continue;
      this.#entries.delete(id);
      this.#changed.delete(entry);
    }
    this.#update();
    this.feed.tick(now);
  }

  apply(event) {
    this.#update();
    if (event.type === "alert_status") {
      if (this.#callOf(event)) this.#changed.add(this.#entries.get(event.call));
      return this.feed.apply(event);
    }
    if (!this.#entries.has(event.call)) {
      if (event.type === "gap") return;
      const card = h("a", { class: "card", href: callLink(event.call) });
      this.#entries.set(event.call, { call: new CallModel(event.call, TREND_TURNS), card });
    }
    const entry = this.#entries.get(event.call);
    entry.call.apply(event);
    this.#changed.add(entry);
  }

  draw() {
    if (this.#catchingUp) return;
    const all = [...this.#entries.values()];
    const matching = all.filter(({ call }) => this.#passes(call.id, call, call));
    const live = matching.filter(({ call }) => call.state === "live");
    const alerted = live.filter(({ call }) => call.raised.size).length;
    document.title = `${alerted ? `(${alerted}) ` : ""}erc-stream`;
    if (!this.element.isConnected) return;
    this.#drawCards(matching);
    this.feed.draw((alert) => Boolean(this.#callOf(alert)?.stands(alert.seq)));
    // While it has the focus its list may be open, and a change would move the reader's place in it.
    if (document.activeElement !== this.#filter) this.#listChoices();
    patch(this.#counts, `${live.length} live${this.#filtered() ? ` of ${all.filter(({ call }) => call.state === "live").length}` : ""}`,
      alerted > 0 && h("span", { class: "state alerted" }, `${alerted} with an alert`));
    this.#empty.hidden = matching.length > 0;
    patch(this.#empty, h("h2", {}, all.length ? "No call matches" : "No live calls"),
      hint(all.length ? "Try another search or filter." : "Calls appear here as they connect. To try it, use your microphone, or drop a recording on this page."));
  }

  #drawCards(matching) {
    for (const entry of [...this.#changed].slice(0, CARDS_A_PASS)) {
      this.#changed.delete(entry);
      drawCard(entry, this.feed);
    }
    if (this.#changed.size) setTimeout(() => this.draw(), 30);
    const drawn = matching.filter(({ clock }) => clock);
    for (const { call, clock } of drawn) if (clock.data !== call.length) clock.data = call.length;
    if (this.#held()) return;
    drawn.sort((a, b) => b.urgency - a.urgency || a.call.started - b.call.started);
    arrange(this.#cards, drawn.map(({ card }) => card));
  }

  #callOf({ call: id, started }) {
    const call = this.#entries.get(id)?.call;
    return call?.started === started ? call : null;
  }

  #filtered() {
    return this.#filter.value !== UNFILTERED || this.#search.value.trim() !== "";
  }

  /** `tagged` has the metadata. `call` is null for an alert whose call has left the wall. */
  #passes(id, tagged, call) {
    const choice = this.#filter.value || UNFILTERED;
    const chosen = Object.hasOwn(FILTERS, choice) ? FILTERS[choice](call) : tags(tagged).includes(choice);
    return chosen && [id, ...tags(tagged)].join("\n").toLowerCase().includes(this.#search.value.trim().toLowerCase());
  }

  #refilter() {
    const filter = this.#filter.value === UNFILTERED ? null : this.#filter.value;
    amend("", { find: this.#search.value, filter, open: this.feed.openOnly.checked ? 1 : null });
    this.draw();
  }

  #listChoices(choice = this.#filter.value) {
    const known = [...this.#entries.values()].flatMap(({ call }) => tags(call));
    const choices = new Set([...Object.keys(FILTERS), ...[choice, ...known].sort()]);
    patch(this.#filter, [...choices].map((value) => h("option", { value, "data-key": value }, value)));
    if (this.#filter.value !== choice) this.#filter.value = choice;
  }
}

function drawCard(entry, feed) {
  const { call, card } = entry;
  const alerts = call.state === "live" ? [...call.raised.values()] : [];
  const scored = call.parties.filter((party) => party.scored).sort((a, b) => a.speaker.localeCompare(b.speaker));
  const said = call.turns.findLast((turn) => turn.emotion && turn.text)?.text;
  const owners = new Set(alerts.map((alert) => feed.find(alert)?.taken_by).filter(Boolean));
  card.className = `card ${call.state}${alerts.length ? " alerted" : ""}`;
  patch(card,
    h("div", { class: "top" }, h("b", { class: "name" }, call.id),
      h("span", { class: "hint" }, { ended: "Ended · ", lost: "Lost · " }[call.state], h("time", {}, call.length))),
    tags(call).length > 0 && h("span", { class: "hint name" }, tags(call).join(" · ")),
    scored.map((party) => {
      const turn = call.latest.get(party.speaker);
      return h("div", { class: "top" }, who(party), turn ? emotionChip(turn) : h("span", { class: "hint" }, "has not spoken"));
    }),
    said && h("span", { class: "hint name" }, `“${said}”`),
    h("div", { class: "trend", "aria-hidden": "true" }, call.turns.filter((turn) => turn.emotion).map((turn) =>
      h("i", { class: turn.sentiment < 0 ? "down" : "up", "data-emotion": turn.emotion, share: Math.abs(turn.sentiment) }))),
    alerts.length > 0 && h("b", { class: "reason" }, `! ${capital([...new Set(alerts.map(({ rule }) => rule))].join(", "))}`),
    owners.size > 0 && h("b", { class: "owner name" }, `Taken by ${[...owners].join(", ")}`));
  Object.assign(entry, { urgency: call.urgency, clock: card.querySelector("time").firstChild });
}
