// A call's turns, all of them. It scrolls only to follow the latest, or to a turn that was picked elsewhere.
import { Rows, emotionChip, h, pointerHold } from "./dom.js";
import { languageOf, when, who } from "./words.js";

const AT_END_PX = 8;

export class TurnList {
  element = h("div", { class: "turns" });
  #rows = new Rows(this.element);
  #held = pointerHold(this.element);
  #turns = [];
  #followedTo = 0; // where following last left the list; scrolling up from there stops it

  constructor(onSelect) {
    this.onSelect = onSelect;
  }

  draw(turns, selected, corrections, following) {
    const list = this.element;
    const atEnd = list.scrollTop > Math.min(this.#followedTo, list.scrollHeight - list.clientHeight) - AT_END_PX;
    this.#turns = turns;
    this.#rows.draw(turns, (turn) => [turn.turn, turn, turn === selected, corrections[turn.turn]], (turn) =>
      h("button", {
        "aria-current": String(turn === selected),
        tabindex: turn === selected ? 0 : -1,
        onclick: () => this.onSelect(turn.turn),
        onkeydown: (event) => this.#step(event, turn),
      }, h("time", {}, when(turn)),
        h("span", { class: "name" }, who(turn), languageOf(turn) && h("span", { class: "hint" }, ` · ${languageOf(turn)}`)),
        emotionChip(turn),
        corrections[turn.turn] && h("b", { class: "said" }, `Corrected: ${corrections[turn.turn]}`),
        turn.text && h("span", { class: "said", lang: turn.language, dir: "auto" }, turn.text)));
    if (!following || !atEnd || this.#held()) return;
    list.scrollTop = list.scrollHeight;
    this.#followedTo = list.scrollTop;
  }

  reveal(number) {
    const row = this.#rows.node(number);
    if (row) this.element.scrollTop = row.offsetTop - (this.element.clientHeight - row.offsetHeight) / 2;
  }

  follow(number) {
    if (!this.#held()) this.reveal(number);
  }

  followAgain() {
    this.#followedTo = 0;
  }

  #step(event, turn) {
    const next = this.#turns[this.#turns.indexOf(turn) + { ArrowUp: -1, ArrowDown: 1 }[event.key]];
    if (!next) return;
    event.preventDefault();
    this.onSelect(next.turn);
    this.#rows.node(next.turn).focus();
  }
}
