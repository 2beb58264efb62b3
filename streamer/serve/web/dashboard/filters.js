// The filters of history and of trends. They live in the address, under the HTTP API's own names.
import { amend } from "./address.js";
import { getJson } from "./api.js";
import { fill, h } from "./dom.js";

const TYPING_MS = 250;
const FIELDS = {
  from: ["From", { type: "date" }],
  to: ["To", { type: "date" }],
  queue: ["Queue", { type: "search", list: "queue-choices" }],
  agent: ["Agent", { type: "search", list: "agent-choices" }],
  alert: ["Alerts", null, { "": "With or without", any: "With an alert", none: "Without", open: "Not closed", real: "Closed as real", false: "False alarms" }],
  rule: ["Rule", { type: "search", list: "rule-choices" }],
  said: ["Words said", { type: "search" }],
  containing: ["Find a call", { type: "search" }],
  sort: ["Order", null, { "": "Newest first", worst: "Worst first" }],
};
export const EVERY_FILTER = Object.keys(FIELDS);

export class Filters {
  #timer;

  constructor(page, address, names, onChange) {
    const changed = ({ target }) => {
      amend(page, this.values);
      clearTimeout(this.#timer);
      this.#timer = setTimeout(onChange, target.type === "search" ? TYPING_MS : 0);
    };
    this.element = h("form", { class: "filters", oninput: changed, onsubmit: (event) => event.preventDefault() },
      names.map((name) => field(name, address.get(name) ?? "")));
    // Only suggestions: if they do not come, the list itself says what is wrong.
    getJson("v1/history/choices").then((choices) => {
      for (const list of this.element.querySelectorAll("datalist")) fill(list, choices[list.dataset.of].map((value) => h("option", { value })));
    }, () => {});
  }

  get values() {
    return Object.fromEntries([...new FormData(this.element)].filter(([, value]) => value.trim()));
  }

  /** Days are those of the browser's time zone. */
  query(more = {}) {
    const all = { ...this.values, tz: Intl.DateTimeFormat().resolvedOptions().timeZone, ...more };
    return new URLSearchParams(Object.entries(all).filter(([, value]) => value != null));
  }

  close() {
    clearTimeout(this.#timer);
  }
}

function field(name, value) {
  const [label, attributes, options] = FIELDS[name];
  const control = options
    ? h("select", { name, id: name }, Object.entries(options).map(([key, text]) => h("option", { value: key, selected: key === value }, text)))
    : h("input", { name, id: name, value, maxlength: 200, autocomplete: "off", ...attributes });
  return h("div", {}, h("label", { for: name }, label), control, attributes?.list && h("datalist", { id: attributes.list, "data-of": name }));
}
