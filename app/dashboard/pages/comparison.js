import { get, query, watch } from "../api.js";
import { h } from "../dom.js";
import { count, duration, isUnfinished, label, moment, share, standing } from "../format.js";
import { badge, columns, heading, labelChips, meter, muted, panel, state, time } from "../parts/basics.js";
import { choice } from "../parts/filters.js";
import { caseCell } from "../parts/results-table.js";
import { table } from "../parts/table.js";

const MOST_ROWS = 500;
const verdict = (run) => (run ? badge(...standing(run)) : muted("absent"));
const error = (run) => `${share(run.bound_used ?? 0)} of the bound`;
const median = (run) => duration(run.timing.median_ms);
const KINDS = [
  ["newly_failing", "Newly failing", "failed", verdict],
  ["less_accurate", "Less accurate", "inconclusive", error],
  ["slower", "Slower", "inconclusive", median],
  ["no_verdict", "No verdict", "inconclusive", verdict],
  ["fixed", "Fixed", "passed", verdict],
  ["faster", "Faster", "passed", median],
  ["still_failing", "Still failing", "queued", verdict],
  ["added", "Added", "queued", verdict],
  ["removed", "Removed", "queued", verdict],
];

export async function comparisonPage({ show, signal, id, params }) {
  const bases = await get(`suites/${id}/bases`, signal);
  const base = params.get("base") ?? bases.default;
  const onchange = (event) => (location.hash = `#/suites/${id}/compare${query({ base: event.target.value })}`);
  const picker = (run) => {
    const runs = !run || bases.items.some((each) => each.id === run.id) ? bases.items : [run, ...bases.items];
    const options = [...(run ? [] : [["", "choose a run"]]), ...runs.map((each) => [each.id, described(each)])];
    return runs.length > 0 && h("label", { class: "picker" }, "Since", choice({ onchange }, options, run?.id));
  };
  if (!base)
    return show(
      heading(null, "What changed", picker()),
      panel("", state("This suite has no earlier complete run to compare with")),
    );
  await watch(`suites/${id}/compare${query({ base })}`, signal, (comparison) => {
    const sections = KINDS.filter(([kind]) => comparison[kind].length).map(([kind, ...rest]) =>
      section(comparison[kind], comparison, ...rest),
    );
    show(
      heading(null, `What changed in ${comparison.head.name}`, picker(comparison.base)),
      cautions(comparison, base === bases.default).map((text) => h("p", { class: "error toned", role: "note" }, text)),
      columns(runPanel("Before", comparison.base), runPanel("After", comparison.head)),
      sections.length ? sections : panel("", state("Nothing changed beyond noise")),
      muted(`${count(comparison.unchanged)} unchanged`),
    );
    return isUnfinished(comparison.head) || isUnfinished(comparison.base);
  });
}

function described({ labels: { branch, ...others }, created_at, summary }) {
  return [branch, summary, moment(created_at), ...Object.entries(others).map(label)].filter(Boolean).join(" · ");
}

const cautions = ({ base, head }, isDefault) =>
  [
    Date.parse(base.created_at) > Date.parse(head.created_at) &&
      "The run under Before is the later of the two, so each change is shown backwards.",
    (isUnfinished(base) || base.counts.cancelled) &&
      "The run under Before is not complete. Its cases with no verdict count as new.",
    isDefault &&
      head.labels.branch &&
      !/^(origin\/)?(main|master)$/.test(base.labels.branch) &&
      "The main branch has no earlier complete run, so this compares with the latest of any branch.",
  ].filter(Boolean);

const runPanel = (title, run) =>
  panel(
    title,
    h(
      "p",
      { class: "row" },
      h("a", { href: `#/suites/${run.id}` }, run.summary),
      labelChips(run.labels, "#/suites"),
      h("span", { class: "push" }, time(run.created_at)),
    ),
    meter(run),
  );

function section(changes, { base, head }, title, tone, shown) {
  const definitions = [
    ["Case", (change) => caseCell(change.after ?? change.before, change.after ? head : base), "case"],
    ["Before", (change) => shown(change.before), "change"],
    ["After", (change) => shown(change.after), "change"],
    ["Diagnosis", (change) => change.after?.summary, "wide"],
    ["", (change) => h("a", { href: `#/cases/${change.case}` }, "History")],
  ];
  return panel(
    [title, badge(tone, count(changes.length))],
    table(definitions, changes.slice(0, MOST_ROWS), { className: "cards" }),
    changes.length > MOST_ROWS && muted(`kverify compare lists the other ${count(changes.length - MOST_ROWS)}.`),
  );
}
