// A figure that uPlot draws. It lives in a shadow root, where `render` leaves it alone.

import { h } from "./dom.js";
import { rounded } from "./format.js";

const HEIGHT = 240;
const MARKER = 7;

// `x` has a `label`, the `values` in rising order, and perhaps `isLog`, `isWhole`, or `names` for its positions. Each
// series has a value or null for each of those, a `tone`, a `shape` and a function that will `describe` a point.
export function plot(title, x, series) {
  const count = series.reduce((sum, each) => sum + each.values.filter((value) => value !== null).length, 0);
  const attributes = { value: { x, series }, role: "img", "aria-label": `${title}, ${count} points` };
  return h("figure.card.chart", { key: title }, h("figcaption", {}, h("h2", {}, title)), h("oarlock-plot", attributes));
}

class Plot extends HTMLElement {
  #root = this.attachShadow({ mode: "open" });
  #readout = Object.assign(document.createElement("div"), { part: "readout" });
  #sizes = new ResizeObserver(() => this.#draw());
  #chart;
  #wanted;
  #drawn;

  constructor() {
    super();
    const sheet = Object.assign(document.createElement("link"), {
      rel: "stylesheet",
      href: "static/uplot/uPlot.min.css",
    });
    this.#root.append(sheet, this.#readout);
  }

  set value(wanted) {
    this.#wanted = wanted;
    this.#draw();
  }

  connectedCallback() {
    this.#sizes.observe(this);
  }

  disconnectedCallback() {
    this.#sizes.disconnect();
    this.#chart?.destroy();
    this.#chart = this.#drawn = undefined;
  }

  // A canvas cannot use the page's variables, so this gives what one stands for in the current theme.
  #colour(tone, percent = 100) {
    this.#readout.style.borderColor = `color-mix(in srgb, var(--${tone}) ${percent}%, transparent)`;
    return getComputedStyle(this.#readout).borderTopColor;
  }

  #draw() {
    if (!this.clientWidth) return;
    const { x, series } = this.#wanted;
    const state = JSON.stringify([this.#wanted, this.clientWidth, this.#colour("text")]);
    if (state === this.#drawn) return;
    this.#drawn = state;
    this.#chart?.destroy();
    const line = { stroke: this.#colour("line"), width: 1 };
    const values = (_, ticks) => ticks.map((tick) => (tick === null ? "" : rounded(tick, 12)));
    const axis = { stroke: this.#colour("faint"), grid: line, ticks: line, values };
    const options = {
      width: this.clientWidth,
      height: HEIGHT,
      legend: { show: false },
      focus: { alpha: 0.4 },
      cursor: { focus: { prox: 30 }, points: { show: false }, y: false },
      scales: { x: { time: false, range: (_, least, most) => padded(x, least, most) } },
      axes: [
        { ...axis, label: x.label, size: 32, labelSize: 20, labelFont: "12px system-ui", ...ticks(x) },
        { ...axis, size: 64 },
      ],
      series: [{}, ...series.map((each) => this.#style(each))],
      hooks: { setCursor: [(chart) => this.#tell(chart, series)] },
    };
    const data = [x.isLog ? x.values.map(Math.log10) : x.values, ...series.map((each) => each.values)];
    this.#chart = new uPlot(options, data, (chart, start) => (this.#readout.before(chart.root), start()));
  }

  #style({ tone, shape, isFaint }) {
    const stroke = this.#colour(tone, isFaint ? 45 : 100);
    const paths = { dots: () => null, steps: uPlot.paths.stepped({ align: 1 }) }[shape];
    const points = shape === "line" ? { size: 4 } : { show: shape === "dots", size: MARKER };
    return {
      stroke,
      width: isFaint ? 1.5 : 2,
      spanGaps: true,
      ...(paths && { paths }),
      points: { ...points, fill: stroke },
    };
  }

  // Describes the point that is nearest to the pointer.
  #tell(chart, series) {
    const { left, top } = chart.cursor;
    const points = series.flatMap((each) =>
      each.values.flatMap((value, at) => {
        if (value === null || left < 0) return [];
        const distance = Math.hypot(chart.valToPos(chart.data[0][at], "x") - left, chart.valToPos(value, "y") - top);
        return [{ distance, each, at }];
      }),
    );
    const nearest = points.reduce((best, point) => (point.distance < best.distance ? point : best), points[0]);
    this.#readout.textContent = nearest ? nearest.each.describe(nearest.at) : "";
  }
}

function padded({ names }, least, most) {
  if (names) return [-0.5, names.length - 0.5];
  const margin = (most - least) / 30 || Math.abs(least) / 10 || 1;
  return [least - margin, most + margin];
}

function ticks({ names, isWhole, isLog }) {
  if (names) return { splits: () => names.map((_, at) => at), values: () => names };
  if (isLog) return { space: 60, values: (_, powers) => powers.map((power) => rounded(10 ** power, 3)) };
  return isWhole
    ? { incrs: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9].flatMap((power) => [1, 2, 5].map((n) => n * 10 ** power)) }
    : {};
}

customElements.define("oarlock-plot", Plot);
