// The calls that the server has stored.
import { get } from "./api.js";
import { CallModel } from "./call-model.js";
import { CallView } from "./call-view.js";
import { fill, h, table } from "./dom.js";
import { clock, signed } from "./words.js";

const PAGE_SIZE = 100; // as on the server

export function historyView(complain) {
  const list = h("div", { class: "panel" });
  const search = h("input", { type: "search", placeholder: "Find a call", "aria-label": "Find a call", oninput: () => load([]) });

  async function load(earlier) {
    const query = new URLSearchParams({ containing: search.value.trim() });
    if (earlier.length) query.set("before", earlier.at(-1).id);
    try {
      const page = await (await get(`v1/history?${query}`)).json();
      if (query.get("containing") !== search.value.trim()) return;
      const calls = [...earlier, ...page];
      fill(list,
        calls.length ? table(["Call", "Began", "Length", "Alerts", "Closing sentiment"], calls.map(row)) : h("p", { class: "hint" }, "No stored calls."),
        page.length === PAGE_SIZE && h("button", { onclick: () => load(calls) }, "Older calls"));
    } catch (error) {
      complain(error);
    }
  }

  load([]);
  return h("section", {}, h("div", { class: "bar" }, h("h1", { tabindex: -1 }, "History"), h("div", { class: "actions" }, search,
    downloadButton("Export corrections", "v1/corrections", "corrections.csv"))), list);
}

function row({ id, call, started, alerts, summary, finished }) {
  const closings = summary.speakers.map((each) => each.closing_sentiment).filter((value) => value !== null);
  return [
    h("a", { href: `#past=${id}` }, call),
    new Date(1000 * started).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
    clock(summary.duration) + (finished ? "" : " (unfinished)"),
    alerts,
    closings.map(signed).join(", ") || "–",
  ];
}

export async function pastCallView(id, complain) {
  const path = `v1/history/${Number(id)}`;
  const events = (await (await get(path)).text()).trim().split("\n").map((line) => JSON.parse(line));
  const call = new CallModel(events[0].call, Infinity);
  events.forEach((event) => call.apply(event));
  const hindsight = await (await get(`${path}/hindsight`)).json();
  if (hindsight) call.apply(hindsight);
  if (call.state !== "ended") {
    call.state = "lost";
    call.notes.add("This call was cut off, or is still going on. The summary covers its stored turns.");
  }

  const labels = await (await get(`${path}/corrections`)).json();

  async function save(turn, label) {
    try {
      labels[turn] = await (await get(`${path}/corrections/${turn}?${new URLSearchParams({ label })}`, { method: "PUT" })).json();
      if (!labels[turn]) delete labels[turn];
    } catch (error) {
      complain(error);
    }
  }

  const exports = [["Export CSV", "csv"], ["Export JSON lines", "jsonl"]].map(([text, format]) =>
    downloadButton(text, `${path}?format=${format}`, `${call.id}.${format}`));
  return new CallView(call, exports, { labels, save });
}

function downloadButton(text, path, download) {
  async function onclick() {
    const href = URL.createObjectURL(await (await get(path)).blob());
    h("a", { href, download }).click();
    setTimeout(() => URL.revokeObjectURL(href), 10_000);
  }
  return h("button", { onclick }, text);
}
