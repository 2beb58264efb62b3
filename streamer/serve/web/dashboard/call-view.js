// One call in full: live, from history, or in a report.
import { alertItem } from "./alert-item.js";
import { emotionChip, h, hint, panel, patch, table, throttled } from "./dom.js";
import { Player, recorderLink } from "./player.js";
import { Timeline } from "./timeline.js";
import { TurnList } from "./turn-list.js";
import { capital, clock, counted, dateTime, languageOf, mark, percent, signed, tags, when, who } from "./words.js";

const STATES = { waiting: "Waiting", live: "Live", ended: "Ended", lost: "Unfinished" };
const HINDSIGHT = "Turns are rescored with the whole call known. Alerts and the summary are as they were live.";
const ZOOM_S = 120;
const QUOTED_TURNS = 3; // of those that caused an alert; as on the server

export class CallView {
  #chosen = null; // a turn's number; null follows the latest
  #started = null; // of the call that was last drawn
  #timeline = new Timeline((turn) => this.select(turn));
  #list = new TurnList((turn) => this.select(turn, { reveal: false }));
  #player = new Player((seconds) => this.#followPlayer(seconds));
  #zoom = h("select", { "aria-label": "Time range", onchange: () => this.draw() },
    h("option", { value: "near" }, "Two minutes"), h("option", { value: "whole" }, "Whole call"));
  #hindsight = h("button", { onclick: () => (this.call.toggleHindsight(), this.draw()) }, "Hindsight");
  #scheme = matchMedia("(prefers-color-scheme: dark)");
  #parts = Object.fromEntries(
    ["status", "tags", "now", "notes", "unlisted", "detail", "alerts", "summary"].map((name) => [name, h("div", { class: name })]),
  );
  update = throttled(() => this.draw(), 250);

  /**
   * `corrections` has `labels` by turn and `save(turn, label)`. `notes()` gives further banners, and
   * `review(alert)` an alert's buttons. `audio()` is the recording's URL; `recorder` is a URL template.
   */
  constructor(call, { actions = [], corrections, notes = () => [], review, audio, recorder } = {}) {
    Object.assign(this, { call, corrections, notes, review, audio, recorder });
    const parts = this.#parts;
    this.element = h("article", { class: "call" },
      h("div", { class: "bar" }, h("h1", { tabindex: -1 }, call.id), parts.status, h("div", { class: "actions" }, this.#hindsight, actions)),
      parts.tags, parts.notes,
      h("section", { class: "panel" }, h("div", { class: "bar" }, parts.now, this.#zoom), this.#timeline.element, this.#player.element),
      h("div", { class: "columns" },
        panel("Turns", parts.unlisted, this.#list.element), panel("Selected turn", parts.detail), panel("Alerts", parts.alerts)),
      panel("Summary", parts.summary),
      hint("These are estimates of how someone sounds, not of what a person feels."),
    );
    this.#scheme.onchange = this.update;
  }

  select(turn, { reveal = true } = {}) {
    this.#chosen = turn;
    if (turn === null) this.#list.followAgain();
    this.draw();
    if (reveal) this.#list.reveal(turn);
    if (this.#player.playing && this.#turn(turn)) this.#player.playFrom(this.#turn(turn));
  }

  close() {
    this.#scheme.onchange = null;
    this.#timeline.close();
    this.#player.close();
  }

  draw() {
    if (!this.element.isConnected) return;
    const [call, parts] = [this.call, this.#parts];
    if (this.#started && this.#started !== call.started) this.#chosen = null; // another call has this id now
    this.#started = call.started;
    const selected = this.#turn(this.#chosen) ?? call.turns.findLast(({ emotion }) => emotion) ?? call.turns.at(-1);
    const notes = [...this.notes(), ...call.notes, call.asHeard && HINDSIGHT].filter(Boolean);
    patch(parts.status, h("span", { class: `state ${call.state}` }, STATES[call.state]), call.state !== "waiting" && call.length);
    patch(parts.tags, [call.started && dateTime(call.started), ...tags(call)].filter(Boolean).join(" · "));
    patch(parts.notes, notes.map((note) => h("p", { class: "banner" }, note)));
    patch(parts.now, call.state === "live" ? call.parties.map((party) => this.#now(party)) : h("h2", {}, "Timeline"));
    patch(parts.unlisted, this.#unlisted());
    patch(parts.detail, selected ? this.#detail(selected) : hint("Nobody has spoken yet."));
    patch(parts.alerts, this.#alerts());
    patch(parts.summary, call.summary ? this.#summary(call.summary) : hint("It begins with the first turn."));
    this.#list.draw(call.turns, selected, this.corrections?.labels ?? {}, this.#chosen === null);
    this.#player.load(this.audio?.());
    this.#hindsight.hidden = !call.revisions.size;
    this.#hindsight.ariaPressed = String(Boolean(call.asHeard));
    this.#zoom.hidden = call.time <= ZOOM_S;
    const end = Math.max(call.time, 10);
    const to = this.#chosen && selected ? Math.min(end, Math.max(ZOOM_S, selected.end + ZOOM_S / 2)) : end;
    this.#timeline.draw(call, selected, this.#zoom.value === "whole" ? [0, end] : [Math.max(0, to - ZOOM_S), to]);
  }

  #turn(number) {
    return this.call.turns.findLast(({ turn }) => turn === number);
  }

  /** Select the turn that is being heard, unless a label is being typed for another. */
  #followPlayer(seconds) {
    const begun = this.call.turns.filter(({ start }) => start <= seconds);
    const heard = begun.reduce((latest, turn) => (turn.start > latest.start ? turn : latest), begun[0]);
    if (!heard || heard.turn === this.#chosen || document.activeElement?.matches("input")) return;
    this.#chosen = heard.turn;
    this.draw();
    this.#list.follow(heard.turn);
  }

  #listen(turn) {
    if (this.call.chat) return null;
    if (this.audio?.()) return h("button", { onclick: () => this.#player.playFrom(turn) }, "Play from here");
    return this.recorder && recorderLink(this.recorder, this.call, turn);
  }

  #now(party) {
    const partial = this.call.partials.get(party.speaker);
    const turn = party.scored ? (partial ?? this.call.latest.get(party.speaker)) : { emotion: null, confidence: null };
    return h("span", {}, h("b", {}, who(party)), turn ? emotionChip(turn) : h("span", { class: "hint" }, "has not spoken"),
      partial && h("span", { class: "hint partial" }, "so far"));
  }

  #link(number) {
    const turn = this.#turn(number);
    return turn ? h("button", { class: "link", "data-key": number, onclick: () => this.select(number) }, when(turn)) : h("span", {}, `turn ${number}`);
  }

  #unlisted() {
    const { turns, state } = this.call;
    if (!turns.length) return hint(state === "ended" ? "Nobody spoke." : "Turns appear a moment after each speaker pauses.");
    const missing = turns.at(-1).turn - turns.length;
    return missing > 0 && hint(`${counted(missing, "earlier turn")} of ${turns.at(-1).turn} cannot be shown here.`);
  }

  #detail(turn) {
    const facts = [
      when(turn),
      turn.channel !== null && `${(turn.end - turn.start).toFixed(1)} s`,
      languageOf(turn),
      typeof turn.arousal === "number" && `arousal ${signed(turn.arousal)}`,
      turn.prosody?.pitch_hz && `pitch ${Math.round(turn.prosody.pitch_hz)} Hz`,
      turn.inputs?.length && `from ${turn.inputs.join(" and ")}`,
    ];
    return [
      h("p", {}, h("b", {}, who(turn)), emotionChip(turn), this.#listen(turn)),
      turn.text && h("blockquote", { "data-key": turn.turn, lang: turn.language, dir: "auto" }, turn.text),
      hint(facts.filter(Boolean).join(" · "), " ",
        this.#chosen && this.call.state === "live" && h("button", { class: "link", onclick: () => this.select(null) }, "Follow the latest")),
      Object.entries(turn.probabilities ?? {}).map(([label, chance]) =>
        h("div", { class: "chance", "data-emotion": label },
          h("span", {}, capital(label)), h("div", { share: chance }), h("span", {}, chance < 0.995 ? percent(chance) : ">99%"))),
      this.corrections && turn.emotion && this.#correction(turn),
    ];
  }

  /** Keyed by the turn, so that a redraw keeps what is being typed. */
  #correction({ turn }) {
    const { labels, save } = this.corrections;
    const onsubmit = (event) => {
      event.preventDefault();
      save(turn, event.target.elements.label.value).then(() => this.draw());
    };
    const choices = [...new Set([...this.call.labels, ...Object.values(labels)])];
    return h("form", { class: "correction", "data-key": turn, onsubmit },
      h("input", { name: "label", list: "labels", maxlength: 60, value: labels[turn], autocomplete: "off", "aria-label": "The right label", placeholder: "The right label" }),
      h("button", {}, "Correct"),
      h("datalist", { id: "labels" }, choices.map((value) => h("option", { value }))));
  }

  #alerts() {
    const { call } = this;
    if (!call.alerts.length) return hint("None.");
    return call.alerts.toReversed().map((alert) => {
      const quoted = alert.kind === "silence" ? [] : alert.turns.slice(-QUOTED_TURNS);
      const words = quoted.map((number) => this.#turn(number)?.text).filter(Boolean).join(" ");
      return alertItem({ ...alert, words, chat: call.chat }, call.stands(alert.seq),
        alert.turns.length > 0 && h("span", { class: "causes" }, alert.turns.slice(-8).map((turn) => this.#link(turn))),
        this.review?.(alert));
    });
  }

  /** A chat's seconds are only estimates, so none are shown. */
  #summary({ duration, silence, speakers }) {
    const { chat } = this.call;
    const shares = (emotions) => Object.entries(emotions ?? {}).sort((a, b) => b[1] - a[1]).map(([label, share]) =>
      h("span", { class: "chip", "data-emotion": label }, h("i", { "aria-hidden": "true" }, mark(label)), `${label} ${percent(share)}`));
    const headings = ["Speaker", ...(chat ? ["Turns"] : ["Talk time", "Interruptions"]), "Opening → closing", "Worst moment", "Sounded"];
    return [
      table(headings, speakers.map((each) => [
        who(each),
        ...(chat ? [each.turns] : [clock(each.talk_time), each.interruptions]),
        each.emotions ? `${signed(each.opening_sentiment)} → ${signed(each.closing_sentiment)}` : "–",
        each.worst ? [this.#link(each.worst.turn), ` ${signed(each.worst.sentiment)}`] : "–",
        each.emotions ? shares(each.emotions) : "–",
      ])),
      !chat && hint(`Nobody spoke for ${clock(silence)} of ${clock(duration)}.`),
    ];
  }
}
