// A result's tables.

import { assignments, count, duration, number, shape, share, words } from "../format.js";
import { badge, facts, muted, panel, table } from "./basics.js";

export function tensorsPanel({ tensors }) {
  const rows = Object.entries(tensors).flatMap(([name, tensor]) => [
    { ...tensor, name },
    ...(tensor.reference ? [{ ...tensor.reference, name: muted(`${name}, reference`) }] : []),
  ]);
  const stat = (name) => [name, (row) => number(row[name]), "number"];
  const error = (title, name, shown = number) => [title, (row) => shown(row.errors?.[name]), "number"];
  const definitions = [
    ["Tensor", (row) => row.name],
    ["Type", (row) => row.shape && muted(`${row.dtype} ${shape(row.shape)}`)],
    ...["min", "max", "mean", "std"].map(stat),
    ["NaN", (row) => count(row.nan_count), "number"],
    ["Inf", (row) => count(row.inf_count), "number"],
    error("Abs error", "max_abs"),
    error("Rel error", "max_rel"),
    error("ULP", "max_ulp"),
    error("Of bound", "bound_used", share),
    error("Vs rounded once", "vs_rounded"),
  ];
  return rows.some((row) => row.min != null) && panel("Tensors", table(definitions, rows));
}

export function trialsPanel({ trials }) {
  const definitions = [
    ["Status", (trial) => badge(trial.passed ? "passed" : "failed")],
    ["Trial", (trial) => words(trial.name)],
    ["Shape", (trial) => shape(trial.shape)],
    ["Of bound", (trial) => share(trial.bound_used), "number"],
    ["Not judged", (trial) => count(trial.not_judged), "number"],
    ["Decisive", (trial) => (trial.decisive ? "yes" : muted("no")), "number"],
  ];
  return trials.length > 0 && panel("Trials", table(definitions, trials, "capped"));
}

const TIMING_COLUMNS = [
  ...["median", "min", "max", "spread"].map((name) => [name, (row) => duration(row.timing?.[`${name}_ms`]), "number"]),
  ["GB/s", (row) => number(row.timing?.gb_per_s, 3), "number"],
  ["Launches", (row) => number(row.timing?.launches), "number"],
];

export const timingPanel = (result) => result.timing && panel("Kernel time", table(TIMING_COLUMNS, [result]));

export function tuningPanel({ tuning }) {
  if (!tuning) return null;
  const isBest = (candidate) => tuning.best && assignments(candidate.defines) === assignments(tuning.best.defines);
  const median = (candidate) => candidate.timing?.median_ms ?? Number.MAX_VALUE;
  const definitions = [
    ["Status", (candidate) => badge(candidate.status)],
    ["Defines", (candidate) => [assignments(candidate.defines), " ", isBest(candidate) && badge("running", "best")]],
    ["Diagnosis", (candidate) => candidate.summary, "wide"],
    ...TIMING_COLUMNS,
  ];
  return panel(
    ["Tuning", "fastest first"],
    table(
      definitions,
      tuning.candidates.toSorted((a, b) => median(a) - median(b)),
      "capped",
    ),
  );
}

export const runPanel = (result) =>
  panel(
    "Run",
    facts([
      ["Op", `${result.op} ${assignments(result.attrs)}`],
      ["Precision", result.precision],
      ["Seed", String(result.seed)],
      ["Device", result.device],
      ["Compiler", result.build && `${result.build.compiler}${result.build.cached ? " (cached build)" : ""}`],
      ["Flags", result.build?.flags.join(" ")],
      ["Sandbox", result.sandbox],
      [
        "Stages",
        Object.entries(result.timings_ms)
          .map(([stage, ms]) => `${stage} ${duration(ms)}`)
          .join(" · "),
      ],
    ]),
  );
