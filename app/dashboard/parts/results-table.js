import { h } from "../dom.js";
import { caseName, duration, isUnfinished, share, standing } from "../format.js";
import { badge, labelChips, muted, rowLink, time } from "./basics.js";
import { table } from "./table.js";

/** A case's name, and below it whatever tells it from its namesakes. `shared` is what the whole list has in common. */
export function caseCell(result, shared = {}) {
  const labels = Object.entries(result.labels).filter(([name, value]) => shared.labels?.[name] !== value);
  const isOwn = !result.name && /^(reference|expected|task)\b/.test(result.op);
  const remarks = [
    result.replay_of && badge("running", "replay"),
    result.group && result.group !== shared.name && muted(`in ${result.group}`),
    isOwn && muted(`case ${result.case.slice(0, 6)}`),
    result.xfail && muted(`expected to fail: ${result.xfail}`),
    labelChips(Object.fromEntries(labels)),
  ];
  return [
    rowLink(`#/results/${result.id}`, caseName(result)),
    [" ", muted(result.language)],
    h("div", { class: "remarks" }, remarks),
  ];
}

/** With a `suite`, the results are its cases. */
export const resultsTable = (results, suite) =>
  table(
    [
      ["Status", (result) => badge(...standing(result))],
      ["Case", (result) => caseCell(result, suite), "case"],
      [
        "Diagnosis",
        (result) => (isUnfinished(result) ? "" : result.passed ? muted(result.summary) : result.summary),
        "wide",
      ],
      ["Of bound", (result) => share(result.bound_used), "number"],
      results.some((result) => result.timing) && ["Kernel", (result) => duration(result.timing?.median_ms), "number"],
      ["Took", (result) => duration(result.total_ms), "number"],
      !suite && ["When", (result) => time(result.created_at), "number"],
    ],
    results,
    { className: "cards" },
  );
