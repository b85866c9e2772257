// What is wrong, and where.

import { h } from "../dom.js";
import { assignments, count, isUnfinished, number, shape, words } from "../format.js";
import { badge, columns, facts, panel, table } from "./basics.js";
import { heatMap, histogram } from "./charts.js";

export function diagnosis(result) {
  const [first, ...others] = result.findings;
  const waiting = result.status === "queued" ? "Waiting for a worker…" : "Running…";
  return h(
    "section",
    { class: `panel verdict ${result.status}`, "aria-label": "Diagnosis" },
    h("p", { class: "lead" }, isUnfinished(result) ? waiting : result.summary),
    facts([
      ["Finding", first && badge("failed", words(first.kind))],
      ["Trial", first?.trial],
      ["Passes with", assignments(first?.accepted_with)],
      [
        "Smallest failing",
        result.smallest_failing && `${shape(result.smallest_failing.shape)}: ${result.smallest_failing.summary}`,
      ],
      ...others.map((finding) => ["Also", [badge("failed", words(finding.kind)), " ", finding.message]]),
      ...result.notes.map((note) => ["Note", note]),
    ]),
  );
}

export function errorCharts(result) {
  const maps = result.findings
    .filter((finding) => finding.error_map)
    .map(({ tensor, error_map, count: wrong }) =>
      panel(
        [`Where ${tensor} is wrong`, `${count(wrong ?? 0)} elements; columns are the last axis`],
        heatMap(error_map, tensor),
      ),
    );
  const histograms = Object.entries(result.tensors)
    .filter(([, tensor]) => tensor.errors?.histogram.length)
    .map(([name, { errors }]) =>
      panel([`Error of ${name} against its bound`, "elements, on a log scale"], histogram(errors.histogram, name)),
    );
  return columns(maps, histograms);
}

export const worstElements = (result) =>
  result.findings
    .filter((finding) => finding.worst.length)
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
