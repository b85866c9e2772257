// A result's tables.

import { h } from "../dom.js";
import { assignments, count, duration, number, shape, share, times, words } from "../format.js";
import { badge, facts, muted, panel } from "./basics.js";
import { table } from "./table.js";

const MOST_ROWS = 12;
const SIGNED_PERCENT = { style: "percent", signDisplay: "exceptZero", maximumFractionDigits: 4 };

const yesOrNo = (holds) => (holds ? "yes" : muted("no"));

export function tensorsPanel({ tensors }) {
  // Outputs lead, the least accurate first, so that a model's hundreds of weights are what is folded away.
  const used = ([, tensor]) => tensor.errors?.bound_used ?? -1;
  const ordered = Object.entries(tensors).sort((a, b) => used(b) - used(a));
  const rows = ordered.flatMap(([name, tensor]) => [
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
  ];
  return rows.some((row) => row.min != null) && panel("Tensors", table(definitions, rows, { most: MOST_ROWS }));
}

/** Each output's hardest test. The two figures of accuracy are from the trial that `tensors` is from. */
export function noisePanel({ trials, tensors }) {
  const tests = trials.flatMap((trial) => Object.entries(trial.noise ?? {}).map(([name, test]) => ({ ...test, name })));
  const hardestFirst = tests.sort((a, b) => (b.limit_used ?? -1) - (a.limit_used ?? -1));
  const rows = [...Map.groupBy(hardestFirst, (test) => test.name)].map(([name, own]) => ({
    ...tensors[name]?.errors,
    ...own[0],
    decisive: own.some((test) => test.decisive),
  }));
  const status = ({ limit_used }) =>
    limit_used == null ? badge("queued", "not measured") : badge(limit_used > 1 ? "failed" : "passed");
  const definitions = [
    ["Status", status],
    ["Output", (row) => row.name],
    ["Of limit", (row) => share(row.limit_used), "number"],
    ["Decisive", (row) => yesOrNo(row.decisive), "number"],
    ["Vs rounded once", (row) => times(row.vs_rounded), "number"],
    ["Lean", (row) => row.lean?.toLocaleString("en", SIGNED_PERCENT), "number"],
  ];
  const title = ["Noise test", "errors within their bounds must also look like rounding, as a whole"];
  return rows.length > 0 && panel(title, table(definitions, rows, { most: MOST_ROWS }));
}

export function activityPanel({ activity }) {
  if (!activity) return null;
  const definitions = [
    ["Kernel", (launch) => h("code", {}, launch.name)],
    ["Language", (launch) => launch.language],
    ["Launches", (launch) => count(launch.count), "number"],
    ["Autotune configs verified", (launch) => launch.configs.map((config) => h("div", {}, config)), "wide"],
  ];
  const ops = Object.entries(activity.torch_ops).map(([name, calls]) => (calls > 1 ? `${name} ×${calls}` : name));
  return panel(
    ["Launches", "in one call, by the kernel's own account"],
    activity.launches.length
      ? table(definitions, activity.launches, { most: MOST_ROWS })
      : h("p", {}, "It launched no kernel of its own."),
    facts([["PyTorch ops", ops.join(", ") || "none"]]),
  );
}

export function trialsPanel({ trials }) {
  const definitions = [
    ["Status", (trial) => badge(trial.passed ? "passed" : "failed")],
    ["Trial", (trial) => words(trial.name)],
    ["Shape", (trial) => shape(trial.shape)],
    ["Of bound", (trial) => share(trial.bound_used), "number"],
    ["Not judged", (trial) => count(trial.not_judged), "number"],
    ["Decisive", (trial) => yesOrNo(trial.decisive), "number"],
  ];
  return trials.length > 0 && panel("Trials", table(definitions, trials, { className: "capped" }));
}

const timeColumn = (title, field) => [title, (row) => duration(row.timing?.[field]), "number"];
const TIMING_COLUMNS = [
  ...["Median", "Min", "Max", "Spread"].map((name) => timeColumn(name, `${name.toLowerCase()}_ms`)),
  ["GB/s", (row) => number(row.timing?.gb_per_s, 3), "number"],
  ["Launches", (row) => number(row.timing?.launches), "number"],
];

export function timingPanel({ timing }) {
  if (!timing) return null;
  const against = [timeColumn("Baseline", "baseline_ms"), ["Speed-up", () => times(timing.speedup), "number"]];
  const title = ["Kernel time", timing.disturbed && "other jobs ran while it was timed"];
  return panel(title, table([...TIMING_COLUMNS, ...(timing.speedup ? against : [])], [{ timing }]));
}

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
    ["Tuning", `${count(tuning.candidates.length)} of ${count(tuning.combinations)} combinations tried, fastest first`],
    table(
      definitions,
      tuning.candidates.toSorted((a, b) => median(a) - median(b)),
      { className: "capped" },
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
