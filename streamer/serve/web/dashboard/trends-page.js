// The stored calls by day and by queue. Every figure leads to its calls, and none is by agent.
import { link } from "./address.js";
import { getJson } from "./api.js";
import { h, hint, panel, patch, table } from "./dom.js";
import { Filters } from "./filters.js";
import { capital, percent, signed } from "./words.js";

const DAY_MS = 86_400_000;
const HEADINGS = ["Calls", "With an alert", "Opening → closing"];
const CHARTS = [
  { title: "Calls", format: String, y: { min: 0 }, series: { Calls: (day) => day.calls } },
  { title: "Share with an alert", format: percent, y: { min: 0, suggestedMax: 0.1 }, alert: "any", series: { "With an alert": (day) => day.alerted / day.calls } },
  { title: "Customers' sentiment", format: signed, y: { suggestedMin: -0.2, suggestedMax: 0.2 }, series: { Closing: (day) => day.closing, Opening: (day) => day.opening } },
];

// A date is placed as a number of days, so that those without calls keep their room.
const dayNumber = (date) => Date.parse(date) / DAY_MS;
const dayName = (number, options) => new Date(number * DAY_MS).toLocaleDateString([], { month: "short", day: "numeric", timeZone: "UTC", ...options });
const fullDayName = (number) => dayName(number, { weekday: "short", year: "numeric" });

export function trendsPage(address) {
  const filters = new Filters("trends", address, ["from", "to", "queue", "said"], load);
  const canvases = CHARTS.map(({ title }) => h("canvas", { role: "img", "aria-label": `${title} by day; the figures are listed below` }));
  const [message, queues, rules] = [h("div"), h("div"), h("div")];
  const days = h("div", { class: "days", "data-scrolls": "" });
  const results = h("div", { class: "trends", hidden: "" },
    h("div", { class: "charts" }, CHARTS.map(({ title }, at) => panel(title, h("div", { class: "curve" }, canvases[at])))),
    h("div", { class: "halves" }, h("div", { class: "trends" }, panel("By queue", queues), panel("Alert rules", rules)), panel("By day", days)));
  const scheme = matchMedia("(prefers-color-scheme: dark)");
  const callsOf = (more) => link("history", { ...filters.values, sort: "worst", ...more });
  let [charts, latest] = [[], 0];

  function cells({ calls, alerted, opening, closing }, own) {
    return [
      h("a", { href: callsOf(own) }, calls),
      alerted ? h("a", { href: callsOf({ ...own, alert: "any" }) }, percent(alerted / calls)) : "0%",
      closing === null ? "–" : `${signed(opening)} → ${signed(closing)}`,
    ];
  }

  function ruleRow({ rule, alerts, real, false: wrong, precision }) {
    const count = (number, alert) => (number ? h("a", { href: callsOf({ rule, alert }) }, number) : 0);
    return [capital(rule), count(alerts), count(real, "real"), count(wrong, "false"), precision === null ? "–" : percent(precision)];
  }

  function draw(found) {
    patch(queues, table(["Queue", ...HEADINGS], found.queues.map((point) =>
      [h("a", { href: link("trends", { ...filters.values, queue: point.name }) }, point.name), ...cells(point, { queue: point.name })])));
    patch(days, table(["Day", ...HEADINGS], found.days.toReversed().map((point) =>
      [fullDayName(dayNumber(point.name)), ...cells(point, { from: point.name, to: point.name })])));
    patch(rules, found.rules.length
      ? [table(["Rule", "Alerts", "Real", "False", "Precision"], found.rules.map(ruleRow)), hint("Precision is the real alerts' share of those that were closed.")]
      : hint("No alert was raised."));
    charts.forEach((chart) => chart.destroy());
    charts = CHARTS.map((chart, at) => drawChart(canvases[at], chart, found.days,
      (day) => (location.hash = callsOf({ from: day, to: day, alert: chart.alert }))));
  }

  async function load() {
    const own = ++latest;
    const found = await getJson(`v1/history/trends?${filters.query()}`).catch((error) => ({ error }));
    if (own !== latest) return;
    results.hidden = !found.days?.length;
    patch(message, found.error
      ? h("p", { class: "panel reason", role: "alert" }, `Trends could not be read: ${found.error.message}.`)
      : results.hidden && h("p", { class: "panel hint" }, "No stored call matches."));
    if (!results.hidden) draw(found);
  }

  function close() {
    latest++;
    filters.close();
    scheme.onchange = null;
    charts.forEach((chart) => chart.destroy());
  }

  scheme.onchange = load;
  const element = h("section", { class: "page" }, h("div", { class: "bar" }, h("h1", { tabindex: -1 }, "Trends")), filters.element, message, results);
  return { element, open: load, close };
}

function drawChart(canvas, { series, format, y }, days, onPick) {
  const colour = (name) => getComputedStyle(canvas).getPropertyValue(`--${name}`);
  const axis = (ticks) => ({ border: { display: false }, grid: { color: colour("grid") }, ticks: { color: colour("muted"), maxTicksLimit: 6, ...ticks } });
  const datasets = Object.entries(series).map(([label, value], index) => ({
    label,
    data: days.map((day) => ({ x: dayNumber(day.name), y: value(day) })),
    borderColor: colour(index ? "muted" : "accent"),
    backgroundColor: colour(index ? "muted" : "accent"),
    borderDash: index ? [5, 4] : [],
    pointStyle: index ? "rectRot" : "circle",
    pointRadius: days.length > 90 ? 0 : 3,
    borderWidth: 2,
    clip: 6,
  }));
  const margin = days.length === 1 ? 1 : 0;
  const [min, max] = [dayNumber(days[0].name) - margin, dayNumber(days.at(-1).name) + margin];
  const callbacks = { title: ([{ parsed }]) => fullDayName(parsed.x), label: ({ dataset, parsed }) => `${dataset.label}: ${format(parsed.y)}` };
  return new Chart(canvas, {
    type: "line",
    data: { datasets },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      onClick: (_, [hit]) => hit && onPick(days[hit.index].name),
      plugins: {
        legend: { display: datasets.length > 1, position: "bottom", reverse: true, labels: { usePointStyle: true, boxHeight: 7, color: colour("muted") } },
        tooltip: { displayColors: false, callbacks },
      },
      scales: {
        x: { type: "linear", min, max, ...axis({ precision: 0, maxRotation: 0, includeBounds: false, callback: (number) => dayName(number) }) },
        y: { ...y, ...axis({ precision: format === String ? 0 : 2, callback: (value) => format(value) }) },
      },
    },
  });
}
