// The calls that the server has stored.
import { amend, link } from "./address.js";
import { getJson } from "./api.js";
import { h, hint, patch, table } from "./dom.js";
import { downloadButton } from "./download.js";
import { EVERY_FILTER, Filters } from "./filters.js";
import { clock, counted, dateTime, signed, tag } from "./words.js";

const PAGE_SIZE = 100; // as on the server
const MAX_RESTORED_PAGES = 20;
const HEADINGS = ["Call", "Began", "Queue", "Agent", "Length", "Alerts", "Opening → closing"];

export function historyPage(address) {
  const list = h("div", { class: "panel" });
  const filters = new Filters("history", address, EVERY_FILTER, () => load([], 1));
  let latest = 0; // the request whose answer is wanted

  async function load(earlier, pages) {
    const own = ++latest;
    let [calls, more, problem] = [earlier, true, null];
    list.ariaBusy = "true";
    try {
      for (let count = 0; count < pages && more; count++) {
        const page = await getJson(`v1/history?${filters.query({ before: calls.at(-1)?.id })}`);
        [calls, more] = [[...calls, ...page], page.length === PAGE_SIZE];
      }
    } catch (error) {
      problem = `History could not be read: ${error.message}.`;
    }
    if (own !== latest) return;
    if (calls.length > PAGE_SIZE) amend("history", { ...filters.values, pages: Math.ceil(calls.length / PAGE_SIZE) });
    list.ariaBusy = null;
    const filtered = Object.keys(filters.values).some((name) => name !== "sort");
    patch(list,
      calls.length ? table(HEADINGS, calls.map(row)) : !problem && hint(filtered ? "No stored call matches." : "No stored calls."),
      problem && h("p", { class: "reason", role: "alert" }, problem),
      more && h("button", { onclick: () => load(calls, 1) }, problem ? "Try again" : "More calls"));
  }

  const element = h("section", { class: "page" },
    h("div", { class: "bar" }, h("h1", { tabindex: -1 }, "History"), h("div", { class: "actions" },
      downloadButton("Export calls", () => `v1/history/export?${filters.query({ format: "calls" })}`, "calls.csv"),
      downloadButton("Export turns", () => `v1/history/export?${filters.query({ format: "csv" })}`, "turns.csv"),
      downloadButton("Export corrections", () => `v1/corrections?${filters.query({ sort: null })}`, "corrections.csv"))),
    filters.element, list);
  const pages = Math.min(Math.max(1, Number(address.get("pages")) || 1), MAX_RESTORED_PAGES);
  return { element, open: () => load([], pages), close: () => (latest++, filters.close()) };
}

function row(stored) {
  const { id, call, started, alerts, summary, finished, chat, opening, closing } = stored;
  const length = chat ? counted(summary.speakers.reduce((sum, { turns }) => sum + turns, 0), "turn") : clock(summary.duration);
  return [
    h("a", { href: link("", { past: id }) }, call),
    dateTime(started),
    tag(stored, "queue") ?? "–",
    tag(stored, "agent") ?? "–",
    length + (finished ? "" : " (unfinished)"),
    alerts ? h("span", { class: "state alerted" }, alerts) : 0,
    closing === null ? "–" : `${signed(opening)} → ${signed(closing)}`,
  ];
}
