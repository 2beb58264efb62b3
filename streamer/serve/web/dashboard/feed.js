// The latest alerts of all calls, newest first.
import { callLink } from "./address.js";
import { alertItem } from "./alert-item.js";
import { Rows, h, hint, pointerHold } from "./dom.js";
import { counted, tags, timeOfDay } from "./words.js";

const KEPT = 500; // as on the server
const KEPT_S = 8 * 3600;
const LISTED = 100;

export const alertKey = ({ call, started, seq }) => JSON.stringify([call, started, seq]);

export class Feed {
  #alerts = new Map(); // their statuses, by key
  #unnamed = new Set(); // keys that a new connection has yet to bring again
  #rows = new Rows(h("div", { class: "feed", role: "log", "aria-label": "Alerts", "data-scrolls": "" }));
  #held = pointerHold(this.#rows.element);
  #listed = []; // keys
  #more = hint();
  element = h("aside", { class: "panel" }, h("h2", {}, "Alerts"), this.#rows.element, this.#more);

  apply(status) {
    this.#unnamed.delete(alertKey(status));
    this.#alerts.set(alertKey(status), status);
    if (this.#alerts.size > KEPT) this.#alerts.delete(this.#alerts.keys().next().value);
  }

  reconnected() {
    this.#unnamed = new Set(this.#alerts.keys());
  }

  tick(now) {
    for (const [key, { at }] of this.#alerts) if (this.#unnamed.has(key) || now - at > KEPT_S) this.#alerts.delete(key);
    this.#unnamed.clear();
  }

  draw(wanted, stands) {
    const matching = [...this.#alerts.values()].filter(wanted).reverse().sort((a, b) => b.at - a.at);
    if (!this.#held()) this.#listed = matching.slice(0, LISTED).map(alertKey);
    const alerts = this.#listed.map((key) => this.#alerts.get(key)).filter(Boolean);
    this.#rows.draw(alerts, (alert) => [alertKey(alert), alert, stands(alert)], (alert) =>
      alertItem(alert, stands(alert),
        h("div", { class: "top" },
          h("a", { class: "name", href: callLink(alert.call, alert.started, alert.turns.at(-1)) }, alert.call),
          h("time", { class: "hint" }, timeOfDay(alert.at))),
        tags(alert).length > 0 && h("span", { class: "hint" }, tags(alert).join(" · "))));
    this.#more.textContent = matching.length > LISTED ? `${counted(matching.length - LISTED, "older alert")} not listed.` : "";
  }
}
