// A sound and a desktop notification for each new alert. Both are off until they are switched on.
import { callLink } from "./address.js";
import { h, hint } from "./dom.js";
import { complain } from "./notices.js";
import { alertKey } from "./review.js";
import { capital, tags } from "./words.js";

const QUIET_MS = 2000; // between sounds
const TONES_HZ = [660, 880];
const TONE_S = 0.18;

let context = null; // a page may have only a few
let soundedAt = -Infinity;

export class Announcer {
  #blocked = hint("The browser allows no sound until you click on the page.");
  #sound = toggle("erc-sound", () => this.#allowSound().then(() => this.#chime()));
  #notify = toggle("erc-notify", () => this.#allowNotifications());
  element = h("div", { class: "announcer" }, h("label", {}, this.#sound, "Sound"), h("label", {}, this.#notify, "Notifications"), this.#blocked);

  constructor() {
    this.#notify.checked &&= globalThis.Notification?.permission === "granted";
    this.#blocked.hidden = !this.#sound.checked;
    if (!this.#sound.checked) return;
    this.#allowSound();
    addEventListener("click", () => this.#allowSound(), { once: true });
  }

  /** A notification may show on a locked screen, so it has none of the words. */
  announce(alert) {
    if (this.#sound.checked) this.#chime();
    if (!this.#notify.checked) return;
    try {
      new Notification(capital(alert.rule), { body: [alert.call, ...tags(alert)].join("\n"), tag: alertKey(alert) }).onclick = () => {
        focus();
        location.hash = callLink(alert.call, alert.started, alert.turns.at(-1));
      };
    } catch {
      this.#notify.checked = false; // a phone may grant the permission, and still refuse
      complain("Notifications", new Error("this browser shows none for a page"));
    }
  }

  async #allowSound() {
    await (context ??= new AudioContext()).resume();
    this.#blocked.hidden = true;
  }

  async #allowNotifications() {
    if ((await globalThis.Notification?.requestPermission()) === "granted") return;
    this.#notify.checked = false;
    complain("Notifications", new Error("the browser refused them; they need https, or this machine, and your permission"));
  }

  #chime() {
    if (context?.state !== "running" || performance.now() - soundedAt < QUIET_MS) return;
    soundedAt = performance.now();
    TONES_HZ.forEach((frequency, index) => {
      const [tone, volume] = [new OscillatorNode(context, { frequency }), new GainNode(context)];
      const start = context.currentTime + index * TONE_S;
      volume.gain.setValueAtTime(0.2, start).exponentialRampToValueAtTime(0.001, start + 2 * TONE_S);
      tone.connect(volume).connect(context.destination);
      tone.start(start);
      tone.stop(start + 2 * TONE_S);
    });
  }
}

/** A checkbox that the browser remembers. */
function toggle(key, onSwitchedOn) {
  return h("input", {
    type: "checkbox",
    checked: localStorage.getItem(key) === "true",
    onchange({ target }) {
      localStorage.setItem(key, target.checked);
      if (target.checked) onSwitchedOn();
    },
  });
}
