// One call in full: live, from history, or in a report.
import { emotionChip, fill, h, keepingFocus, table, throttled } from "./dom.js";
import { Timeline } from "./timeline.js";
import { capital, clock, mark, percent, signed, when, who } from "./words.js";

const STATES = { waiting: "Waiting", live: "Live", ended: "Ended", lost: "Unfinished" };
const HINDSIGHT = "Turns are rescored with the whole call known. Alerts and the summary are as they were live.";
const ZOOM_S = 120;
const LISTED_TURNS = 100; // around the selected one

export class CallView {
  #chosen = null; // a turn's number; null follows the latest
  #timeline = new Timeline((turn) => this.select(turn));
  #zoom = h("select", { "aria-label": "Time range", onchange: () => this.draw() },
    h("option", { value: "near" }, "Two minutes"), h("option", { value: "whole" }, "Whole call"));
  #hindsight = h("button", { onclick: () => (this.call.toggleHindsight(), this.draw()) }, "Hindsight");
  #scheme = matchMedia("(prefers-color-scheme: dark)");
  #parts = Object.fromEntries(
    ["status", "now", "notes", "turns", "detail", "alerts", "summary"].map((name) => [name, h("div", { class: name })]),
  );
  update = throttled(() => this.draw(), 250);

  /** `corrections`, if given, has `labels` by turn and `save(turn, label)`. */
  constructor(call, actions = [], corrections = null) {
    Object.assign(this, { call, corrections });
    const { status, now, notes, turns, detail, alerts, summary } = this.#parts;
    const panel = (title, ...rest) => h("section", { class: "panel" }, h("h2", {}, title), ...rest);
    this.element = h("article", { class: "call" },
      h("div", { class: "bar" }, h("h1", { tabindex: -1 }, call.id), status, h("div", { class: "actions" }, this.#hindsight, actions)),
      notes,
      h("section", { class: "panel" }, h("div", { class: "bar" }, now, this.#zoom), this.#timeline.element),
      h("div", { class: "columns" }, panel("Turns", turns), panel("Selected turn", detail), panel("Alerts", alerts)),
      panel("Summary", summary),
      h("p", { class: "hint" }, "These are estimates of how someone sounds, not of what a person feels."),
    );
    this.#scheme.onchange = this.update;
  }

  select(turn) {
    this.#chosen = turn;
    this.draw();
  }

  close() {
    this.#scheme.onchange = null;
    this.#timeline.close();
  }

  draw() {
    if (!this.element.isConnected) return;
    const { call } = this;
    const { status, now, notes, turns, detail, alerts, summary } = this.#parts;
    const selected = call.turns.find(({ turn }) => turn === this.#chosen)
      ?? call.turns.findLast(({ emotion }) => emotion) ?? call.turns.at(-1);
    keepingFocus(this.element, () => {
      fill(status, h("span", { class: `state ${call.state}` }, STATES[call.state]), call.length);
      fill(notes, [...call.notes, ...(call.asHeard ? [HINDSIGHT] : [])].map((note) => h("p", { class: "banner" }, note)));
      fill(now, call.state === "live" ? call.parties.map((party) => this.#now(party)) : h("h2", {}, "Timeline"));
      fill(turns, this.#list(selected));
      fill(detail, selected ? this.#detail(selected) : h("p", { class: "hint" }, "Nobody has spoken yet."));
      fill(alerts, this.#alerts());
      fill(summary, call.summary ? this.#summary(call.summary) : h("p", { class: "hint" }, "It begins with the first turn."));
    });
    const row = turns.querySelector('[aria-current="true"]');
    if (row && selected !== this.shown) turns.scrollTop = row.offsetTop - turns.clientHeight / 2;
    this.shown = selected;
    this.#hindsight.hidden = !call.revisions.size;
    this.#hindsight.ariaPressed = String(Boolean(call.asHeard));
    this.#zoom.hidden = call.time <= ZOOM_S;
    const end = Math.max(call.time, 10);
    const to = this.#chosen && selected ? Math.min(end, Math.max(ZOOM_S, selected.end + ZOOM_S / 2)) : end;
    this.#timeline.draw(call, selected, this.#zoom.value === "whole" ? [0, end] : [Math.max(0, to - ZOOM_S), to]);
  }

  #now(party) {
    const partial = this.call.partials.get(party.speaker);
    const turn = party.scored ? (partial ?? this.call.latest.get(party.speaker)) : { emotion: null, confidence: null };
    return h("span", {}, h("b", {}, who(party)), turn ? emotionChip(turn) : h("span", { class: "hint" }, "has not spoken"),
      partial && h("span", { class: "hint partial" }, "so far"));
  }

  #link(number, place) {
    const turn = this.call.turns.find(({ turn }) => turn === number);
    const attributes = { class: "link", "data-key": `${place} ${number}`, onclick: () => this.select(number) };
    return turn ? h("button", attributes, when(turn)) : h("span", {}, `turn ${number}`);
  }

  #list(selected) {
    const { turns } = this.call;
    const first = Math.max(0, Math.min(turns.indexOf(selected) - LISTED_TURNS / 2, turns.length - LISTED_TURNS));
    if (!turns.length) return h("p", { class: "hint" }, "Turns appear a moment after each speaker pauses.");
    const step = (event, turn) => {
      const next = turns[turns.indexOf(turn) + { ArrowUp: -1, ArrowDown: 1 }[event.key]];
      if (!next) return;
      event.preventDefault();
      this.select(next.turn);
      this.#parts.turns.querySelector('[aria-current="true"]').focus();
    };
    return turns.slice(first, first + LISTED_TURNS).map((turn) =>
      h("button", {
        "data-key": `turn ${turn.turn}`,
        "aria-current": String(turn === selected),
        tabindex: turn === selected ? 0 : -1,
        onclick: () => this.select(turn.turn),
        onkeydown: (event) => step(event, turn),
      }, h("time", {}, when(turn)), h("span", { class: "name" }, who(turn)), emotionChip(turn),
        this.corrections?.labels[turn.turn] && h("b", { class: "said" }, `Corrected: ${this.corrections.labels[turn.turn]}`),
        turn.text && h("span", { class: "said" }, turn.text)));
  }

  #detail(turn) {
    const follow = { class: "link", "data-key": "follow", onclick: () => this.select(null) };
    const pitch = turn.prosody?.pitch_hz ? ` · pitch ${Math.round(turn.prosody.pitch_hz)} Hz` : "";
    const arousal = typeof turn.arousal === "number" ? ` · arousal ${signed(turn.arousal)}` : "";
    const length = turn.channel === null ? "" : ` · ${(turn.end - turn.start).toFixed(1)} s`;
    const inputs = turn.inputs?.length ? ` · from ${turn.inputs.join(" and ")}` : "";
    return [
      h("p", {}, h("b", {}, who(turn)), emotionChip(turn)),
      turn.text && h("blockquote", {}, turn.text),
      h("p", { class: "hint" }, `${when(turn)}${length}${arousal}${pitch}${inputs} `,
        this.#chosen && this.call.state === "live" && h("button", follow, "Follow the latest")),
      Object.entries(turn.probabilities ?? {}).map(([label, chance]) =>
        h("div", { class: "chance", "data-emotion": label },
          h("span", {}, capital(label)), h("div", { share: chance }), h("span", {}, chance < 0.995 ? percent(chance) : ">99%"))),
      this.corrections && turn.emotion && this.#correction(turn),
      turn.attended?.length > 0 && [
        h("h3", {}, "Earlier turns that the model attended to"),
        h("p", { class: "attended" }, turn.attended.map(({ turn, weight }) =>
          h("span", {}, this.#link(turn, "attended"), ` ${percent(weight)}`))),
      ],
    ];
  }

  #correction({ turn }) {
    const { labels, save } = this.corrections;
    const input = h("input", { list: "labels", maxlength: 60, value: labels[turn], "data-key": "label", "aria-label": "The right label", placeholder: "The right label" });
    const onsubmit = (event) => {
      event.preventDefault();
      save(turn, input.value).then(() => this.draw());
    };
    const choices = [...new Set([...this.call.labels, ...Object.values(labels)])];
    return h("form", { class: "correction", onsubmit }, input, h("button", { "data-key": "correct" }, "Correct"),
      h("datalist", { id: "labels" }, choices.map((value) => h("option", { value }))));
  }

  #alerts() {
    if (!this.call.alerts.length) return h("p", { class: "hint" }, "None.");
    return this.call.alerts.slice(-50).reverse().map((alert) =>
      alertItem(alert, alert.turns.length > 0 && h("span", { class: "attended" },
        alert.turns.slice(-8).map((turn) => this.#link(turn, `alert ${alert.seq}`)))));
  }

  #summary({ duration, silence, speakers }) {
    const shares = (emotions) => Object.entries(emotions ?? {}).sort((a, b) => b[1] - a[1]).map(([label, share]) =>
      h("span", { class: "chip", "data-emotion": label }, h("i", { "aria-hidden": "true" }, mark(label)), `${label} ${percent(share)}`));
    return [
      table(["Speaker", "Talk time", "Interruptions", "Opening → closing", "Worst moment", "Sounded"], speakers.map((each) => [
        who(each), clock(each.talk_time), each.interruptions,
        each.emotions ? `${signed(each.opening_sentiment)} → ${signed(each.closing_sentiment)}` : "–",
        each.worst ? [this.#link(each.worst.turn, "worst"), ` ${signed(each.worst.sentiment)}`] : "–",
        each.emotions ? shares(each.emotions) : "–",
      ])),
      h("p", { class: "hint" }, `Nobody spoke for ${clock(silence)} of ${clock(duration)}.`),
    ];
  }
}

export function alertItem(alert, ...rest) {
  const raised = alert.state === "raised";
  return h("div", { class: `alert ${alert.state}` },
    h("i", { "aria-hidden": "true" }, raised ? "!" : "✓"),
    h("div", {},
      h("b", {}, raised ? capital(alert.rule) : `Cleared: ${alert.rule}`),
      h("span", { class: "hint" }, alert.speaker ? `${who(alert)} at ${clock(alert.time)}` : `At ${clock(alert.time)}`),
      rest));
}
