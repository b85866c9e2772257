import { get, query, watch } from "../api.js";
import { fill, h } from "../dom.js";
import { assignments, count, duration, isUnfinished, moment, share } from "../format.js";
import {
  badge,
  columns,
  heading,
  labelChips,
  meter,
  muted,
  panel,
  rowLink,
  state,
  table,
  time,
} from "../parts/basics.js";
import { choice } from "../parts/filters.js";

const MOST_ROWS = 500;
const verdict = (run) => (run ? badge(run.status) : muted("absent"));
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

export async function comparisonPage({ root, signal, id, params }) {
  const head = await get(`suites/${id}?since=${Number.MAX_SAFE_INTEGER}`, signal);
  const others = (await get(`suites${query({ name: head.name })}`, signal)).items.filter((run) => run.id !== id);
  const base =
    params.get("base") ??
    others.find((run) => run.created_at < head.created_at && !isUnfinished(run))?.id ??
    others[0]?.id;
  const title = `What changed in ${head.name}`;
  if (!base)
    return fill(root, heading(null, title), panel("", state("There is no other run of this suite to compare with")));

  const options = others.map((run) => [run.id, `${moment(run.created_at)} ${assignments(run.labels).slice(0, 60)}`]);
  if (!others.some((run) => run.id === base)) options.unshift([base, base]);
  const onchange = (event) => (location.hash = `#/suites/${id}/compare${query({ base: event.target.value })}`);
  const body = h("div", { class: "stack" });
  fill(
    root,
    heading(null, title, h("label", { class: "row" }, "Since", choice({ name: "base", onchange }, options, base))),
    body,
  );
  await watch(`suites/${id}/compare${query({ base })}`, signal, (comparison) => {
    const sections = KINDS.filter(([kind]) => comparison[kind].length).map(([kind, ...rest]) =>
      section(comparison[kind], ...rest),
    );
    fill(
      body,
      columns(runPanel("Before", comparison.base), runPanel("After", comparison.head)),
      sections.length ? sections : panel("", state("Nothing changed beyond noise")),
      muted(`${count(comparison.unchanged)} unchanged`),
    );
    return isUnfinished(comparison.head) || isUnfinished(comparison.base);
  });
}

const runPanel = (title, run) =>
  panel(
    title,
    h(
      "p",
      { class: "row" },
      h("a", { href: `#/suites/${run.id}` }, run.summary),
      h("span", { class: "push" }, labelChips(run.labels, "#/suites")),
      time(run.created_at),
    ),
    meter(run.counts),
  );

function section(changes, title, tone, shown) {
  const definitions = [
    ["Case", (change) => rowLink(`#/results/${(change.after ?? change.before).id}`, change.name), "name"],
    ["Before", (change) => shown(change.before), "change"],
    ["After", (change) => shown(change.after), "change"],
    ["Diagnosis", (change) => change.after?.summary, "wide"],
    ["", (change) => h("a", { href: `#/cases/${change.case}` }, "History")],
  ];
  return panel(
    "",
    h("h2", {}, `${title} `, badge(tone, count(changes.length))),
    table(definitions, changes.slice(0, MOST_ROWS)),
    changes.length > MOST_ROWS && muted(`kverify compare lists the other ${count(changes.length - MOST_ROWS)}.`),
  );
}
