// Draws the events that are embedded in a report. Several calls get an index, worst first.
import { CallModel } from "./call-model.js";
import { CallView } from "./call-view.js";
import { h, panel, table } from "./dom.js";
import { capital, clock, counted, dateTime, signed } from "./words.js";

const DRAWN_AT_ONCE = 10; // with more calls than this, each is drawn when it is picked

const embedded = (id) => JSON.parse(document.getElementById(id).textContent);
const { audio, index, failures } = embedded("about");
const eventsByCall = Map.groupBy(embedded("events"), ({ call }) => call);
const main = document.querySelector("main");
const views = new Map();
const many = eventsByCall.size > DRAWN_AT_ONCE;

function drawCall(id) {
  const call = new CallModel(id, Infinity);
  eventsByCall.get(id).forEach((event) => call.apply(event));
  call.started = index.find((row) => row.call === id)?.started;
  const actions = eventsByCall.size > 1 && h("a", { class: "button", href: "#" }, "All calls");
  const view = new CallView(call, { actions, audio: () => Object.hasOwn(audio, id) && audio[id] });
  main.append(view.element);
  view.draw();
  views.set(id, view);
}

function indexRow(row) {
  return [
    h("a", { href: `#call=${encodeURIComponent(row.call)}` }, row.call),
    row.started ? dateTime(row.started) : "–",
    row.queue || "–",
    row.agent || "–",
    (row.seconds === null ? counted(row.turns, "turn") : clock(row.seconds)) + (row.error ? " (cut short)" : ""),
    row.alerts ? h("span", { class: "reason" }, capital(row.rules)) : "–",
    row.closing_sentiment == null ? "–" : `${signed(row.opening_sentiment)} → ${signed(row.closing_sentiment)}`,
  ];
}

const overview = h("div", { class: "call", id: "index" },
  failures.length > 0 && panel("Files that failed", failures.map((text) => h("p", { class: "reason failure" }, text))),
  index.length > 1 && panel(`${counted(index.length, "call")}, worst first`,
    table(["Call", "Began", "Queue", "Agent", "Length", "Alerts", "Opening → closing"], index.map(indexRow))));
let indexTop = 0;

function showAddressed() {
  const id = new URLSearchParams(location.hash.slice(1)).get("call");
  const picked = eventsByCall.has(id);
  if (!many) return picked ? views.get(id).element.scrollIntoView() : scrollTo(0, 0);
  if (!overview.hidden) indexTop = scrollY;
  for (const view of views.values()) view.close(), view.element.remove();
  views.clear();
  overview.hidden = picked;
  if (picked) drawCall(id);
  scrollTo(0, picked ? 0 : indexTop);
}

if (overview.firstChild) main.append(overview);
if (!many) for (const id of eventsByCall.keys()) drawCall(id);
if (location.hash) showAddressed();
addEventListener("hashchange", showAddressed);
