// The latest alerts of all calls, newest first.
import { callLink } from "./address.js";
import { alertItem } from "./alert-item.js";
import { Announcer } from "./announcer.js";
import { Rows, h, hint, pointerHold } from "./dom.js";
import { alertKey, review } from "./review.js";
import { counted, tags, timeOfDay } from "./words.js";

const KEPT = 500; // as on the server
const KEPT_S = 8 * 3600;
const LISTED = 100;
const NEWS_S = 120; // an alert that this page learns of later than that is not announced

export class Feed {
  onStatus = () => {}; // for the page of a call, which may be far older than the feed
  #alerts = new Map(); // their statuses, by key
  #unnamed = new Set(); // keys that a new connection has yet to bring again
  #now = null; // the server's time, once the first connection has caught up
  #rows = new Rows(h("div", { class: "feed", role: "log", "aria-label": "Alerts", "data-scrolls": "" }));
  #held = pointerHold(this.#rows.element);
  #news = []; // announced at the next heartbeat, when the filters know of their calls
  #listed = []; // keys
  #more = hint();
  #announcer = new Announcer();

  /** `wanted` says whether an alert passes the wall's filters. */
  constructor(wanted, onRefilter) {
    this.wanted = wanted;
    this.openOnly = h("input", { type: "checkbox", onchange: onRefilter });
    this.element = h("aside", { class: "panel" },
      h("div", { class: "top" }, h("h2", {}, "Alerts"), h("label", {}, this.openOnly, "Hide closed")),
      this.#rows.element, this.#more, this.#announcer.element);
  }

  get statuses() {
    return [...this.#alerts.values()];
  }

  find(alert) {
    return this.#alerts.get(alertKey(alert));
  }

  apply(status) {
    const [key, age] = [alertKey(status), (this.#now ?? status.at) - status.at];
    this.onStatus(status);
    if (age > KEPT_S) return;
    if (this.#now && !this.#alerts.has(key) && age < NEWS_S && !status.actions.length) this.#news.push(status);
    this.#unnamed.delete(key);
    this.#alerts.set(key, status);
    if (this.#alerts.size > KEPT) this.#alerts.delete(this.#alerts.keys().next().value);
  }

  reconnected() {
    this.#unnamed = new Set(this.#alerts.keys());
  }

  tick(now) {
    this.#now = now;
    for (const status of this.#news.splice(0)) if (this.wanted(status)) this.#announcer.announce(status);
    for (const [key, { at }] of this.#alerts) if (this.#unnamed.has(key) || now - at > KEPT_S) this.#alerts.delete(key);
    this.#unnamed.clear();
  }

  draw(stands) {
    const matching = this.statuses.filter((alert) => this.wanted(alert) && !(this.openOnly.checked && alert.outcome)).reverse().sort((a, b) => b.at - a.at);
    if (!this.#held()) this.#listed = matching.slice(0, LISTED).map(alertKey);
    const alerts = this.#listed.map((key) => this.#alerts.get(key)).filter(Boolean);
    this.#rows.draw(alerts, (alert) => [alertKey(alert), alert, stands(alert)], (alert) =>
      alertItem(alert, stands(alert),
        h("div", { class: "top" },
          h("a", { class: "name", href: callLink(alert.call, alert.started, alert.turns.at(-1)) }, alert.call),
          h("time", { class: "hint" }, timeOfDay(alert.at))),
        tags(alert).length > 0 && h("span", { class: "hint" }, tags(alert).join(" · ")),
        review(alert)));
    this.#more.textContent = matching.length > LISTED ? `${counted(matching.length - LISTED, "older alert")} not listed.` : "";
  }
}
