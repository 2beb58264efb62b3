// A lane for each speaker and a sentiment curve, on one time axis. `Chart` is Chart.js.
import { h } from "./dom.js";
import { clock, mark, signed, unsure, verdict, who } from "./words.js";

const DASHES = [[], [7, 4], [2, 3], [10, 3, 2, 3]];
const POINTS = ["circle", "rectRot", "triangle", "rect"];
const AXIS_WIDTH = 76;
const LANE_HEIGHT = 44;

export class Timeline {
  #lanes = h("canvas", { role: "img", "aria-label": "Each speaker's turns over time; they are also listed below" });
  #curve = h("canvas", { role: "img", "aria-label": "Sentiment over time" });
  #charts = null;
  element = h("div", {}, h("div", { class: "lanes" }, this.#lanes), h("div", { class: "curve" }, this.#curve));

  constructor(onSelect) {
    this.onSelect = onSelect;
  }

  draw(call, selected, [from, to]) {
    const style = getComputedStyle(this.element);
    const colour = (name) => style.getPropertyValue(`--${CSS.escape(name)}`) || style.getPropertyValue("--neutral");
    this.#lanes.parentElement.style.height = `${LANE_HEIGHT * call.parties.length + 8}px`;
    this.#charts ??= [this.#makeLanes(), this.#makeCurve()];
    const [lanes, curve] = this.#charts;
    const turns = [...call.turns, ...call.partials.values()].filter((t) => t.end >= from && t.start <= to);
    const faint = (turn) => turn.type === "partial" || unsure(turn);

    lanes.data.labels = call.parties.map(({ speaker }) => speaker);
    lanes.options.scales.y.ticks.callback = (index) => who(call.parties[index]);
    lanes.ink = (turn) => colour(faint(turn) || !turn.emotion ? "text" : "surface");
    Object.assign(lanes.data.datasets[0], {
      data: turns.map((turn) => ({ x: [turn.start, turn.end], y: turn.speaker, turn })),
      backgroundColor: turns.map((turn) => colour(turn.emotion ?? "line") + (faint(turn) ? "55" : "")),
      borderWidth: turns.map((turn) => (turn === selected ? 3 : 0)),
      borderColor: colour("text"),
    });
    curve.data.datasets = call.parties.filter(({ scored }) => scored).map((party, index) => ({
      label: who(party),
      data: turns
        .filter((turn) => turn.seq && turn.emotion && turn.speaker === party.speaker)
        .map((turn) => ({ x: (turn.start + turn.end) / 2, y: turn.sentiment, turn })),
      borderColor: colour(index % 2 ? "muted" : "accent"),
      backgroundColor: colour(index % 2 ? "muted" : "accent"),
      borderDash: DASHES[index % DASHES.length],
      pointStyle: POINTS[index % POINTS.length],
      pointRadius: turns.length > 200 ? 0 : 3.5,
      borderWidth: 2,
      cubicInterpolationMode: "monotone",
    }));
    curve.options.scales.x.ticks.callback = call.chat ? (turn) => `#${turn}` : clock;
    curve.options.plugins.legend.labels.color = colour("muted");
    for (const chart of this.#charts) {
      Object.assign(chart.options.scales.x, { min: from, max: to });
      for (const scale of Object.values(chart.options.scales)) {
        scale.ticks.color = colour("muted");
        scale.grid.color = colour("grid");
      }
      chart.update();
    }
  }

  close() {
    this.#charts?.forEach((chart) => chart.destroy());
  }

  #options(x, y, legend) {
    const turnAt = (chart, { datasetIndex, index }) => chart.data.datasets[datasetIndex].data[index].turn;
    const label = ({ raw: { turn } }) =>
      `${who(turn)} ${verdict(turn)}` + (turn.emotion ? `, sentiment ${signed(turn.sentiment)}` : "");
    return {
      animation: false,
      maintainAspectRatio: false,
      layout: { autoPadding: false, padding: { top: 4 } },
      onClick: (_, [hit], chart) => hit && this.onSelect(turnAt(chart, hit).turn),
      plugins: { legend, tooltip: { displayColors: false, callbacks: { title: () => "", label } } },
      scales: {
        x: { type: "linear", border: { display: false }, afterFit: (axis) => (axis.paddingRight = 16), ...x },
        y: { border: { display: false }, afterFit: (axis) => (axis.width = AXIS_WIDTH), ...y },
      },
    };
  }

  #makeLanes() {
    const bare = { grid: { display: false } };
    const options = this.#options({ ...bare, ticks: { display: false } }, bare, { display: false });
    const bars = { borderRadius: 5, borderSkipped: false, barThickness: 28, minBarLength: 2 };
    return new Chart(this.#lanes, {
      type: "bar",
      data: { datasets: [bars] },
      options: { ...options, indexAxis: "y" },
      plugins: [{ afterDatasetsDraw: writeOnBars }],
    });
  }

  #makeCurve() {
    const names = { 1: "Positive", 0: "Neutral", [-1]: "Negative" };
    const x = { ticks: { precision: 0, maxRotation: 0, maxTicksLimit: 9, includeBounds: false } };
    const y = { min: -1, max: 1, ticks: { stepSize: 1, callback: (value) => names[value] } };
    const legend = { position: "bottom", labels: { usePointStyle: true, boxHeight: 7 } };
    const options = { ...this.#options(x, y, legend), clip: 6 };
    return new Chart(this.#curve, { type: "line", data: { datasets: [] }, options });
  }
}

function writeOnBars(chart) {
  const pen = chart.ctx;
  pen.save();
  Object.assign(pen, { font: "12px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  chart.getDatasetMeta(0).data.forEach((bar, index) => {
    const { turn } = chart.data.datasets[0].data[index];
    if (!turn.emotion || bar.width < 11 || bar.base < chart.chartArea.left) return;
    const name = `${mark(turn.emotion)} ${turn.emotion}${unsure(turn) ? "?" : ""}`;
    pen.fillStyle = chart.ink(turn);
    pen.fillText(pen.measureText(name).width < bar.width - 8 ? name : mark(turn.emotion), (bar.x + bar.base) / 2, bar.y + 1);
  });
  pen.restore();
}
