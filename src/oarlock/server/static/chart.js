import { h } from "./dom.js";
import { number, rounded } from "./format.js";

const [WIDTH, HEIGHT, RIGHT, TOP, BOTTOM, DIGIT] = [360, 190, 20, 8, 36, 7];
const MOST_CHARTS = 30;

// One chart for each metric. `runs` are `{name, curves}`, and keep their colour from chart to chart.
export function charts(visit, runs) {
  const curves = runs.flatMap((run) => run.curves.filter((curve) => !curve.is_setting));
  const names = [...new Set(curves.map((curve) => curve.name))];
  const figures = names.slice(0, MOST_CHARTS).map((name) => {
    const series = runs.map((run, at) => ({
      ...run.curves.find((curve) => curve.name === name),
      run: run.name,
      tone: `series-${at % 6}`,
    }));
    return chart(
      visit,
      name,
      series.filter((each) => each.points),
      runs.length > 1,
    );
  });
  const more =
    names.length > MOST_CHARTS && h("p.faint", {}, `${names.length - MOST_CHARTS} more are in 'oarlock metrics'.`);
  return [h("div.charts", { class: runs.length > 1 ? "large" : undefined }, figures), more];
}

function chart(visit, name, series, isComparison) {
  const finite = series.map((each) => each.points.filter(([, value]) => typeof value === "number"));
  const steps = [...new Set(series.flatMap((each) => each.points.map(([step]) => step)))].sort((a, b) => a - b);
  const y = axis(
    finite.flat().map(([, value]) => value),
    HEIGHT - BOTTOM,
    TOP,
  );
  const left = 14 + DIGIT * Math.max(2, ...y.ticks.map((tick) => y.label(tick).length));
  const x = axis(steps, left, WIDTH - RIGHT, steps.every(Number.isInteger));
  const unit = [...new Set(series.map((each) => each.step_name ?? "value"))].join(" or ");
  const cursor = visit.cursor?.name === name ? visit.cursor.step : undefined;
  const point = (step) => Object.assign(visit, { cursor: { name, step } }).draw();
  const nearest = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    const distance = (step) => Math.abs(x.place(step) - ((event.clientX - box.left) / box.width) * WIDTH);
    point(steps.reduce((best, step) => (distance(step) < distance(best) ? step : best), steps[0]));
  };
  const nudge = ({ key }) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (by) point(steps[cursor === undefined ? steps.length - 1 : steps.indexOf(cursor) + by] ?? cursor);
  };
  const marked = (points) => (cursor === undefined ? points.at(-1) : points.findLast(([step]) => step <= cursor));
  const legend = series.map((each, at) => {
    const best = each.best !== null && each.best !== each.last ? `, best ${number(each.best)}` : "";
    const value = cursor === undefined ? number(each.last) + best : number(marked(each.points)?.[1]);
    return h("span.legend", { class: each.tone }, isComparison && `${each.run}: `, value);
  });
  const lines = finite.map((points, at) => {
    const path = points.map(([step, value]) => `${x.place(step).toFixed(1)},${y.place(value).toFixed(1)}`).join("L");
    const dot = marked(points);
    return h(
      "g",
      { class: series[at].tone },
      path && h("path", { d: `M${path}` }),
      series[at].points
        .filter(([, value]) => typeof value !== "number")
        .map(([step]) => h("text.broken", { x: x.place(step), y: TOP + 4, "text-anchor": "middle" }, "×")),
      dot && h("circle", { cx: x.place(dot[0]), cy: y.place(dot[1]), r: 3.5 }),
    );
  });
  const leave = () => point(undefined);
  const handlers = { onpointermove: nearest, onpointerleave: leave, onblur: leave, onkeydown: nudge };
  const label = `${name} by ${unit}, ${steps.length} points`;
  return h(
    "figure.card.chart",
    { key: name },
    h("figcaption.row", {}, h("h2.grow", {}, name), legend),
    h(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label, tabindex: 0, ...handlers },
      y.ticks.map((tick) => [
        h("line", { x1: left, x2: WIDTH - RIGHT, y1: y.place(tick), y2: y.place(tick) }),
        h("text", { x: left - 8, y: y.place(tick) + 4, "text-anchor": "end" }, y.label(tick)),
      ]),
      x.ticks.map((tick) =>
        h("text", { x: x.place(tick), y: HEIGHT - BOTTOM + 16, "text-anchor": "middle" }, x.label(tick)),
      ),
      h(
        "text",
        { x: (left + WIDTH - RIGHT) / 2, y: HEIGHT - 4, "text-anchor": "middle" },
        cursor === undefined ? unit : `${unit} ${number(cursor)}`,
      ),
      cursor !== undefined &&
        h("line.cursor", { x1: x.place(cursor), x2: x.place(cursor), y1: TOP, y2: HEIGHT - BOTTOM }),
      lines,
    ),
  );
}

// Round ticks that enclose the values, and where a value goes between two coordinates.
function axis(values, from, to, isWhole = false) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const rough = most / 4 - least / 4;
  if (!(rough > Math.abs(most) * 1e-13))
    return { ticks: values.slice(0, 1), place: () => (from + to) / 2, label: number };
  const power = 10 ** Math.floor(Math.log10(rough));
  const gap = Math.max(power * ([1, 2, 5].find((factor) => power * factor >= rough) ?? 10), isWhole ? 1 : 0);
  const [first, last] = [Math.floor(least / gap), Math.ceil(most / gap)];
  return {
    ticks: Array.from({ length: last - first + 1 }, (_, at) => (first + at) * gap).filter(Number.isFinite),
    place: (value) => from + ((value / gap - first) / (last - first || 1)) * (to - from),
    label: (tick) => rounded(tick, 14),
  };
}
