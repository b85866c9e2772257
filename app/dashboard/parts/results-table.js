import { h } from "../dom.js";
import { caseName, duration, isUnfinished, share } from "../format.js";
import { badge, labelChips, muted, rowLink, table, time } from "./basics.js";

export const resultsTable = (results, { dated = true, labelled = false } = {}) =>
  table(
    [
      ["Status", (result) => badge(result.status)],
      ["Case", (result) => rowLink(`#/results/${result.id}`, caseName(result))],
      labelled && ["Labels", (result) => h("span", { class: "clip" }, labelChips(result.labels))],
      [
        "Diagnosis",
        (result) => (isUnfinished(result) ? "" : result.passed ? muted(result.summary) : result.summary),
        "wide",
      ],
      ["Of bound", (result) => share(result.bound_used), "number"],
      results.some((result) => result.timing) && ["Kernel", (result) => duration(result.timing?.median_ms), "number"],
      ["Took", (result) => duration(result.total_ms), "number"],
      dated && ["When", (result) => time(result.created_at), "number"],
    ],
    results,
  );
