// Listening from a turn: in the page, or through a link to the user's own recorder.
import { h, hint } from "./dom.js";

const LEAD_S = 0.3; // so that a turn's first sound is not clipped

/** Null if the call lacks something that the template names. */
export function recorderLink(template, call, turn) {
  const known = { ...call.metadata, call: call.id, seconds: Math.floor(turn.start), started: call.started && Math.floor(call.started) };
  const values = new Map(Object.entries(known).map(([key, value]) => [key.toLowerCase(), value]));
  let whole = true;
  const href = template.replace(/\{([^{}]+)\}/g, (_, key) => {
    const value = values.get(key.toLowerCase());
    whole &&= value != null;
    return encodeURIComponent(value);
  });
  return whole ? h("a", { class: "button", href, target: "_blank", rel: "noreferrer" }, "Listen in the recorder") : null;
}

export class Player {
  #audio = h("audio", { controls: "", preload: "metadata", "aria-label": "The recording" });
  #failure = hint("The recording cannot be played: it has been moved, or this browser does not know its format.");
  element = h("div", { class: "player", hidden: "" }, this.#audio, this.#failure);

  /** `onTime` gets the position while it plays. */
  constructor(onTime) {
    this.#failure.hidden = true;
    this.#audio.ontimeupdate = () => this.playing && !this.#audio.seeking && onTime(this.#audio.currentTime + LEAD_S + 0.01);
    this.#audio.onerror = () => ([this.#audio.hidden, this.#failure.hidden] = [true, false]);
  }

  get playing() {
    return !this.#audio.paused;
  }

  load(url) {
    if (url && this.element.hidden) [this.#audio.src, this.element.hidden] = [url, false];
  }

  playFrom(turn) {
    for (const other of document.querySelectorAll("audio")) if (other !== this.#audio) other.pause();
    this.#audio.currentTime = Math.max(0, turn.start - LEAD_S);
    this.#audio.play().catch(() => {}); // `onerror` explains; a pause in between needs no word
  }

  close() {
    this.#audio.pause();
  }
}
