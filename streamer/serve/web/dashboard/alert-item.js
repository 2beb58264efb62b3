// One alert, as the feed and the call view show it.
import { h } from "./dom.js";
import { capital, clock, who } from "./words.js";

/** `stands` says that its call is live, and that it still holds. */
export function alertItem(alert, stands, ...rest) {
  const cleared = alert.cleared != null;
  const moment = alert.chat ? alert.turns.length > 0 && `in turn ${alert.turns.at(-1)}` : `at ${clock(alert.time)}`;
  const state = stands ? "still holds" : !cleared ? "not cleared" : alert.chat ? "cleared" : `cleared at ${clock(alert.cleared)}`;
  return h("div", { class: `alert ${stands ? "raised" : cleared ? "cleared" : "over"}`, "data-key": alert.seq },
    h("i", { "aria-hidden": "true" }, cleared ? "✓" : "!"),
    h("div", {},
      h("b", {}, capital(alert.rule)),
      h("span", { class: "hint" }, capital([alert.speaker && who(alert), moment].filter(Boolean).join(" ")), ` · ${state}`),
      alert.words && h("q", { title: alert.words }, alert.words),
      rest));
}
