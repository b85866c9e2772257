// Charts, as SVG.

import { svg } from "../dom.js";
import { count, moment, number, share } from "../format.js";

const chart = (label, width, height, ...marks) =>
  svg(
    "svg",
    {
      class: "chart",
      viewBox: `0 0 ${width} ${height}`,
      role: "img",
      "aria-label": label,
      style: { maxWidth: `${width * 1.25}px` },
    },
    marks,
  );
const text = (x, y, content, anchor = "middle") => svg("text", { x, y, "text-anchor": anchor }, content);
const line = (kind, x1, y1, x2, y2) => svg("line", { class: kind, x1, y1, x2, y2 });
const box = (kind, x, y, width, height, title, opacity) =>
  svg("rect", { class: kind, x, y, width, height, opacity }, title && svg("title", {}, title));

export function passRate({ periods, period_s }) {
  const [left, width, top, height] = [34, 336, 6, 72];
  const slot = (period) => Math.round((Date.parse(period.start) - Date.parse(periods[0].start)) / 1000 / period_s);
  const slots = slot(periods.at(-1)) + 1;
  const step = width / Math.max(slots, 12);
  const bars = periods.map((period) => {
    const x = left + width - (slots - slot(period)) * step;
    const passed = (height * period.passed) / period.total;
    const title = `${moment(period.start)}: ${count(period.passed)} of ${count(period.total)} passed`;
    return [
      box("mark failed", x, top, step * 0.8, height - passed, title, 0.8),
      box("mark passed", x, top + height - passed, step * 0.8, passed, title, 0.65),
    ];
  });
  const axis = [0, 0.5, 1].map((rate) => [
    line("rule", left, top + height * (1 - rate), left + width, top + height * (1 - rate)),
    text(left - 4, top + height * (1 - rate) + 4, share(rate), "end"),
  ]);
  const start = Date.parse(periods.at(-1).start) - (Math.max(slots, 12) - 1) * period_s * 1000;
  const ends = [text(left, 94, moment(start), "start"), text(left + width, 94, moment(periods.at(-1).start), "end")];
  return chart("Pass rate over time", left + width, 98, axis, bars, ends);
}

export function heatMap({ rows, columns, cells }, tensor) {
  const [left, width, top] = [52, 500, 4];
  const height = Math.min(190, 28 * cells.length);
  const [across, down] = [width / cells[0].length, height / cells.length];
  const span = (at, parts, size) => {
    const [first, last] = [Math.floor((at * size) / parts), Math.floor(((at + 1) * size) / parts) - 1];
    return first === last ? first : `${first}–${last}`;
  };
  const marks = cells.map((row, y) =>
    row.map((wrong, x) => {
      const place = `rows ${span(y, cells.length, rows)}, columns ${span(x, row.length, columns)}`;
      const title = `${place}: ${number(wrong * 100, 3)}% wrong`;
      const kind = wrong ? "mark failed" : "ground";
      return box(
        kind,
        left + x * across,
        top + y * down,
        across - 0.7,
        down - 0.7,
        title,
        wrong ? 0.35 + 0.65 * wrong : 1,
      );
    }),
  );
  const labels = [
    text(left - 6, top + 10, "row 0", "end"),
    rows > 1 && text(left - 6, top + height - 2, count(rows - 1), "end"),
    text(left, top + height + 14, "column 0", "start"),
    text(left + width, top + height + 14, count(columns - 1), "end"),
  ];
  return chart(`Heat map of the wrong elements of ${tensor}`, left + width, top + height + 20, marks, labels);
}

/** Counts are on a log scale, or a few wrong elements would vanish beside the right ones. */
export function histogram(bins, tensor) {
  const [width, top, height] = [552, 18, 156];
  const step = width / bins.length;
  const most = Math.log1p(Math.max(1, ...bins.map((bin) => bin.count)));
  const edge = (value) => (value < 1 ? `1/${Math.round(1 / value)}` : `${value}×`);
  const bars = bins.map((bin, at) => {
    const tall = (height * Math.log1p(bin.count)) / most;
    const range = typeof bin.up_to === "string" ? `> ${edge(bins[at - 1].up_to)}` : `≤ ${edge(bin.up_to)}`;
    return [
      box(
        `mark ${bin.up_to <= 1 ? "passed" : "failed"}`,
        at * step + 8,
        top + height - tall,
        step - 16,
        tall,
        "",
        0.75,
      ),
      bin.count > 0 && text((at + 0.5) * step, top + height - tall - 4, count(bin.count)),
      text((at + 0.5) * step, top + height + 15, range),
    ];
  });
  const bound = step * bins.filter((bin) => bin.up_to <= 1).length;
  const frame = [line("rule", 0, top + height, width, top + height), line("limit", bound, 0, bound, top + height + 34)];
  const sides = [
    text(bound - 8, top + height + 32, "within the bound", "end"),
    text(bound + 8, top + height + 32, "beyond it", "start"),
  ];
  return chart(`Histogram of the errors of ${tensor} against the bound`, width, top + height + 38, bars, frame, sides);
}

/** One dot for each run, oldest first. Values past `most` sit above the top line. */
export function trend(label, runs, valueOf, shown, most) {
  const [left, width, top, height] = [60, 1280, 22, 88];
  const point = (run, at) => [
    left + (width * (at + 0.5)) / runs.length,
    top + height * (1 - Math.min(1.17, Number(valueOf(run)) / most || 0)),
  ];
  const axis = [0, 0.5, 1].map((part) => [
    line("rule", left, top + height * (1 - part), left + width, top + height * (1 - part)),
    text(left - 6, top + height * (1 - part) + 4, shown(most * part), "end"),
  ]);
  const dots = runs.map((run, at) => {
    const [cx, cy] = point(run, at);
    return svg(
      "circle",
      { class: `mark ${run.status}`, cx, cy, r: 4 },
      svg("title", {}, `${moment(run.created_at)}: ${shown(valueOf(run))}`),
    );
  });
  const ends = [
    text(left, 128, moment(runs[0].created_at), "start"),
    text(left + width, 128, moment(runs.at(-1).created_at), "end"),
  ];
  return chart(
    label,
    left + width + 6,
    132,
    axis,
    svg("polyline", { class: "trace", points: runs.map(point).join(" ") }),
    dots,
    ends,
  );
}
