import { get, query, watch } from "../api.js";
import { fill, h } from "../dom.js";
import { STATUSES, count } from "../format.js";
import { loading, pager, panel, state, table } from "../parts/basics.js";
import { passRate } from "../parts/charts.js";
import { anySet, filterBar, filtersFrom } from "../parts/filters.js";
import { resultsTable } from "../parts/results-table.js";
import { workersPanel } from "../parts/workers.js";

const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

export function overviewPage({ root, signal, params }) {
  const filters = filtersFrom(params, ["status", "op", "dtype", "label"]);
  const cursor = params.get("cursor");
  const list = panel("", loading());
  const side = h("div", { class: "stack" });
  fill(
    root,
    h("div", { class: "row" }, h("h1", {}, "Results"), filterBar("#/", filters)),
    h("div", { class: "with-side" }, list, side),
  );

  // The panels at the side are fetched only when this one poll finds something new.
  return watch(`results${query({ ...filters, cursor })}`, signal, async ({ items, next }) => {
    fill(list, items.length ? [resultsTable(items), pager("#/", filters, cursor, next)] : nothing(filters));
    // With a status filter, a pass rate would say nothing.
    const unfiltered = { ...filters, status: [] };
    const [workers, overview] = await Promise.all([
      workersPanel(signal),
      get(`results/overview${query(unfiltered)}`, signal),
    ]);
    fill(side, workers, overview.verdicts > 0 && [ratePanel(overview), gridPanel(overview.grid, unfiltered)]);
  });
}

function nothing(filters) {
  if (anySet(filters)) return state("No result matches these filters", h("a", { href: "#/" }, "Clear them"));
  const command = `curl ${new URL("verify", location.href)} -d '{"op": "bias_add", "shape": [8, 64]}'`;
  return state(
    "No results yet",
    h("p", {}, h("a", { href: "#/ops" }, "Try an op"), ", or post a request:"),
    h("code", {}, command),
  );
}

function ratePanel(overview) {
  const rate = Math.floor((1000 * sum(overview.periods.map((period) => period.passed))) / overview.verdicts) / 10;
  return panel(["Pass rate", `${rate}% of the latest ${count(overview.verdicts)} verdicts`], passRate(overview));
}

function gridPanel(grid, filters) {
  const worst = (cell) => STATUSES.find((status) => cell.counts[status]);
  const cells = new Map(grid.map((cell) => [`${cell.op} ${cell.dtype}`, cell]));
  const link = (op, dtype) => {
    const cell = cells.get(`${op} ${dtype}`);
    if (!cell) return null;
    const text = `${cell.counts.passed ?? 0}/${sum(Object.values(cell.counts))}`;
    const title = `${op} ${dtype}: ${text} cases pass`;
    return h(
      "a",
      { class: `cell ${worst(cell)}`, href: `#/${query({ ...filters, op, dtype })}`, title, "aria-label": title },
      text,
    );
  };
  const dtypes = [...new Set(grid.map((cell) => cell.dtype))].sort(new Intl.Collator("en", { numeric: true }).compare);
  const troubledFirst = [...grid.filter((cell) => worst(cell) !== "passed"), ...grid];
  const definitions = [["", (op) => op], ...dtypes.map((dtype) => [dtype, (op) => link(op, dtype)])];
  const ops = [...new Set(troubledFirst.map((cell) => cell.op))];
  return panel(["Ops by dtype", "cases whose latest run passed"], table(definitions, ops, "grid capped"));
}
