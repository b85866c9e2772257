// What is wrong, and where.

import { h } from "../dom.js";
import { assignments, count, duration, isUnfinished, number, shape, times, words } from "../format.js";
import { badge, columns, facts, folded, panel } from "./basics.js";
import { heatMap, histogram } from "./charts.js";
import { table } from "./table.js";

// A model may have hundreds of outputs.
const MOST_CHARTS = 4;
const MOST_OTHER_FINDINGS = 5;

const place = ({ file, line, other_line }) => {
  const lines = other_line && other_line !== line ? `lines ${line} and ${other_line}` : `line ${line}`;
  return line && ` ${lines}${file ? ` of ${file}` : ""}`;
};
const found = (finding) => [badge("failed", words(finding.kind)), place(finding)];
const list = (items) =>
  items?.length > 0 &&
  h(
    "ul",
    {},
    items.map((item) => h("li", {}, item)),
  );

const speed = ({ median_ms, spread_ms, baseline_ms, speedup }) => [
  duration(median_ms),
  speedup && `, against the baseline's ${duration(baseline_ms)}: a speed-up of ${times(speedup)}`,
  speedup && Math.abs(baseline_ms - median_ms) < spread_ms && ", which is within the spread of its times",
];

export function diagnosis(result) {
  const [first, ...others] = result.findings;
  const also = others.map((finding) => [found(finding), " ", finding.message]);
  const more = also.slice(MOST_OTHER_FINDINGS);
  const waiting = result.status === "queued" ? "Waiting for a worker…" : "Running…";
  return h(
    "section",
    { key: "diagnosis", class: `panel verdict ${result.status}`, "aria-label": "Diagnosis" },
    h("p", { class: "lead" }, isUnfinished(result) ? waiting : result.summary),
    facts([
      ["Finding", first && found(first)],
      ["Expected to fail", result.xfail],
      ["Trial", first?.trial],
      ["Passes with", assignments(first?.accepted_with)],
      [
        "Smallest failing",
        result.smallest_failing && `${shape(result.smallest_failing.shape)}: ${result.smallest_failing.summary}`,
      ],
      ["Also", list(also.slice(0, MOST_OTHER_FINDINGS))],
      ["", more.length > 0 && folded(`${count(more.length)} more`, list(more))],
      ["Time", result.timing && speed(result.timing)],
      [
        "Verified with",
        result.sizes && assignments(result.sizes) && `${assignments(result.sizes)}, not the task's own`,
      ],
      ["Not tried", list(result.untried?.map(({ what, field }) => [what, ": set ", h("code", {}, field)]))],
      ["Not checked here", list(result.unchecked)],
      ...result.notes.map((note) => ["Note", note]),
    ]),
  );
}

export function errorCharts(result) {
  const maps = result.findings
    .filter((finding) => finding.error_map)
    .slice(0, MOST_CHARTS)
    .map(({ tensor, error_map, count: wrong }) =>
      panel(
        [`Where ${tensor} is wrong`, `${count(wrong ?? 0)} elements; columns are the last axis`],
        heatMap(error_map, tensor),
      ),
    );
  const histograms = Object.entries(result.tensors)
    .filter(([, tensor]) => tensor.errors?.histogram.length)
    .sort(([, a], [, b]) => b.errors.bound_used - a.errors.bound_used)
    .slice(0, MOST_CHARTS)
    .map(([name, { errors }]) =>
      panel([`Error of ${name} against its bound`, "elements, on a log scale"], histogram(errors.histogram, name)),
    );
  return columns(maps, histograms);
}

export const worstElements = (result) =>
  result.findings
    .filter((finding) => finding.worst.length)
    .slice(0, MOST_CHARTS)
    .map(({ tensor, kind, worst }) => {
      // Enough to tell any two values of the type apart.
      const exact = (value) => number(value, result.tensors[tensor]?.dtype === "float64" ? 18 : 10);
      const definitions = [
        ["Index", (element) => `[${element.index.join(", ")}]`],
        ["Got", (element) => exact(element.got), "number"],
        ["Expected", (element) => exact(element.expected), "number"],
        ["Bound", (element) => number(element.bound), "number"],
        ...Object.keys(worst[0].inputs).map((name) => [name, (element) => exact(element.inputs[name]), "number"]),
      ];
      return panel([`Worst elements of ${tensor}`, words(kind)], table(definitions, worst));
    });
