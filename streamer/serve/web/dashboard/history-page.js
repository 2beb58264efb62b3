// The calls that the server has stored.
import { amend, link } from "./address.js";
import { getJson } from "./api.js";
import { h, hint, patch, table } from "./dom.js";
import { downloadButton } from "./download.js";
import { complain } from "./notices.js";
import { clock, counted, dateTime, signed } from "./words.js";

const PAGE_SIZE = 100; // as on the server

export function historyPage(address) {
  const list = h("div", { class: "panel" });
  const oninput = () => (amend("history", { containing: search.value }), load([]));
  const search = h("input", { type: "search", value: address.get("containing"), placeholder: "Find a call", "aria-label": "Find a call", oninput });

  async function load(earlier) {
    const query = new URLSearchParams({ containing: search.value.trim() });
    if (earlier.length) query.set("before", earlier.at(-1).id);
    try {
      const page = await getJson(`v1/history?${query}`);
      if (query.get("containing") !== search.value.trim()) return;
      const calls = [...earlier, ...page];
      patch(list,
        calls.length ? table(["Call", "Began", "Length", "Alerts", "Closing sentiment"], calls.map(row)) : hint("No stored calls."),
        page.length === PAGE_SIZE && h("button", { onclick: () => load(calls) }, "Older calls"));
    } catch (error) {
      complain("History could not be read", error);
    }
  }

  const element = h("section", {}, h("div", { class: "bar" }, h("h1", { tabindex: -1 }, "History"), h("div", { class: "actions" }, search,
    downloadButton("Export corrections", () => "v1/corrections", "corrections.csv"))), list);
  return { element, open: () => load([]) };
}

function row({ id, call, started, alerts, summary, finished, chat }) {
  const closings = summary.speakers.map((each) => each.closing_sentiment).filter((value) => value !== null);
  const length = chat ? counted(summary.speakers.reduce((sum, { turns }) => sum + turns, 0), "turn") : clock(summary.duration);
  return [
    h("a", { href: link("", { past: id }) }, call),
    dateTime(started),
    length + (finished ? "" : " (unfinished)"),
    alerts,
    closings.map(signed).join(", ") || "–",
  ];
}
