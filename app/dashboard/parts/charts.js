// Charts, as SVG. Across, places are shares of the width, and down they are pixels. So text has one size at any width.

import { h, svg } from "../dom.js";
import { count, moment, number, share } from "../format.js";

const across = (part) => `${100 * part}%`;
/** `margin` is the room on the left, for an axis. */
const chart = (label, margin, height, ...marks) =>
  h(
    "div",
    { style: { paddingLeft: `${margin}px` } },
    svg("svg", { class: "chart", height, role: "img", "aria-label": label }, marks),
  );
const text = (x, y, content, anchor = "middle", dx = 0) =>
  svg("text", { x: across(x), y, dx, "text-anchor": anchor }, content);
const line = (kind, x1, y1, x2, y2) => svg("line", { class: kind, x1: across(x1), y1, x2: across(x2), y2 });
const box = (kind, x, y, width, height, title, opacity) =>
  svg(
    "rect",
    { class: kind, x: across(x), y, width: across(width), height, opacity },
    title && svg("title", {}, title),
  );
const inMargin = (y, content) => text(0, y, content, "end", -6);
const ends = (y, first, last) => [text(0, y, first, "start"), text(1, y, last, "end")];
const axis = (top, height, shown) =>
  [0, 0.5, 1].map((part) => {
    const y = top + height * (1 - part);
    return [line("rule", 0, y, 1, y), inMargin(y + 4, shown(part))];
  });

export function passRate({ periods, period_s }) {
  const [top, height] = [6, 72];
  const latest = Date.parse(periods.at(-1).start);
  const age = (period) => Math.round((latest - Date.parse(period.start)) / 1000 / period_s);
  const slots = Math.max(age(periods[0]) + 1, 12);
  const bars = periods.map((period) => {
    const x = 1 - (age(period) + 1) / slots;
    const passed = (height * period.passed) / period.total;
    const title = `${moment(period.start)}: ${count(period.passed)} of ${count(period.total)} passed`;
    return [
      box("mark failed", x, top, 0.8 / slots, height - passed, title, 0.8),
      box("mark passed", x, top + height - passed, 0.8 / slots, passed, title, 0.65),
    ];
  });
  const times = ends(94, moment(latest - (slots - 1) * period_s * 1000), moment(latest));
  return chart("Pass rate over time", 38, 98, axis(top, height, share), bars, times);
}

export function heatMap({ rows, columns, cells }, tensor) {
  const height = Math.min(190, 28 * cells.length);
  const [wide, tall] = [1 / cells[0].length, height / cells.length];
  const span = (at, parts, size) => {
    const [first, last] = [Math.floor((at * size) / parts), Math.floor(((at + 1) * size) / parts) - 1];
    return first === last ? first : `${first}–${last}`;
  };
  const marks = cells.map((row, y) =>
    row.map((wrong, x) => {
      const place = `rows ${span(y, cells.length, rows)}, columns ${span(x, row.length, columns)}`;
      const title = `${place}: ${number(wrong * 100, 3)}% wrong`;
      const [kind, opacity] = wrong ? ["mark failed", 0.35 + 0.65 * wrong] : ["ground", 1];
      return box(`tile ${kind}`, x * wide, y * tall, wide, tall, title, opacity);
    }),
  );
  const labels = [
    inMargin(10, "row 0"),
    rows > 1 && inMargin(height - 2, count(rows - 1)),
    ends(height + 14, "column 0", count(columns - 1)),
  ];
  return chart(`Heat map of the wrong elements of ${tensor}`, 52, height + 20, marks, labels);
}

/** Counts are on a log scale, or a few wrong elements would vanish beside the right ones. */
export function histogram(bins, tensor) {
  const [base, height, step] = [174, 156, 1 / bins.length];
  const most = Math.log1p(Math.max(1, ...bins.map((bin) => bin.count)));
  const edge = (value) => (value < 1 ? `1/${Math.round(1 / value)}` : `${value}×`);
  const brief = (value) => value.toLocaleString("en", { notation: value < 10_000 ? "standard" : "compact" });
  const bars = bins.map((bin, at) => {
    const tall = (height * Math.log1p(bin.count)) / most;
    const kind = bin.up_to <= 1 ? "passed" : "failed";
    return [
      box(`mark ${kind}`, (at + 0.1) * step, base - tall, 0.8 * step, tall, count(bin.count), 0.75),
      bin.count > 0 && text((at + 0.5) * step, base - tall - 4, brief(bin.count)),
      at < bins.length - 1 && text((at + 1) * step, base + 15, edge(bin.up_to)),
    ];
  });
  const bound = step * bins.filter((bin) => bin.up_to <= 1).length;
  const frame = [line("rule", 0, base, 1, base), line("limit", bound, 0, bound, base)];
  const sides = [
    text(bound, base + 32, "within the bound", "end", -8),
    text(bound, base + 32, "beyond it", "start", 8),
  ];
  return chart(`Histogram of the errors of ${tensor} against the bound`, 0, base + 38, bars, frame, sides);
}

/** One dot for each run, oldest first. Values past `most` sit above the top line. */
export function trend(label, runs, valueOf, shown, most) {
  const [top, height] = [22, 88];
  const points = runs.map((run, at) => [
    (at + 0.5) / runs.length,
    top + height * (1 - Math.min(1.17, Number(valueOf(run)) / most || 0)),
  ]);
  const trace = points.slice(1).map((point, at) => line("trace", ...points[at], ...point));
  const dots = runs.map((run, at) =>
    svg(
      "circle",
      { class: `mark ${run.status}`, cx: across(points[at][0]), cy: points[at][1], r: 4 },
      svg("title", {}, `${moment(run.created_at)}: ${shown(valueOf(run))}`),
    ),
  );
  const frame = axis(top, height, (part) => shown(most * part));
  return chart(
    label,
    60,
    132,
    frame,
    trace,
    dots,
    ends(128, moment(runs[0].created_at), moment(runs.at(-1).created_at)),
  );
}
