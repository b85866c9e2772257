import { curlOptions, get, query, watch } from "../api.js";
import { h } from "../dom.js";
import { STATUSES, count } from "../format.js";
import { heading, pager, panel, state } from "../parts/basics.js";
import { passRate } from "../parts/charts.js";
import { anySet, asAsked, filterBar, filtersFrom } from "../parts/filters.js";
import { resultsTable } from "../parts/results-table.js";
import { table } from "../parts/table.js";
import { workersPanel } from "../parts/workers.js";

const WORKERS_EVERY_MS = 2000;

const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

export function overviewPage({ show, signal, params }) {
  const filters = filtersFrom(params, ["status", "op", "dtype", "label"]);
  // With a status filter, a pass rate would say nothing.
  const anyStatus = { ...filters, status: [] };
  const cursor = params.get("cursor");
  const examples = async () => (await get("results?limit=500", signal)).items;
  const latest = {};
  const render = (news) => {
    const { page, overview, workers } = Object.assign(latest, news);
    if (!page || !workers) return;
    const list = page.items.length
      ? [resultsTable(page.items), pager("#/", filters, cursor, page.next)]
      : nothing(filters);
    const side = [
      workersPanel(workers),
      overview.verdicts > 0 && [ratePanel(overview), gridPanel(overview.grid, anyStatus)],
    ];
    show(
      heading(null, "Results", filterBar("#/", filters, examples)),
      h("div", { class: "with-side" }, panel("", list), h("div", { class: "stack" }, side)),
    );
  };
  return Promise.all([
    watch(`results${query({ ...asAsked(filters), cursor })}`, signal, async (page) =>
      render({ page, overview: await get(`results/overview${query(asAsked(anyStatus))}`, signal) }),
    ),
    // A machine can leave a fleet with no result changing.
    watch("workers", signal, (workers) => render({ workers }), WORKERS_EVERY_MS),
  ]);
}

function nothing(filters) {
  if (anySet(filters)) return state("No result matches these filters", h("a", { href: "#/" }, "Clear them"));
  const command = `curl ${new URL("verify", location.href)}${curlOptions()} -d '{"op": "bias_add", "shape": [8, 64]}'`;
  return state(
    "No results yet",
    h(
      "p",
      {},
      h("a", { href: "#/ops" }, "Try an op"),
      ", or post a request",
      curlOptions() && " with your token in KVERIFY_TOKEN",
      ":",
    ),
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
    // Labels that were typed have to go on matching in part.
    const exact = filters.exact.length > 0 || !filters.label.length;
    const href = `#/${query({ ...filters, op, dtype, exact: Number(exact) })}`;
    return h("a", { class: `cell ${worst(cell)}`, href, title, "aria-label": title }, text);
  };
  const dtypes = [...new Set(grid.map((cell) => cell.dtype))].sort(new Intl.Collator("en", { numeric: true }).compare);
  const troubledFirst = [...grid.filter((cell) => worst(cell) !== "passed"), ...grid];
  const definitions = [["", (op) => op], ...dtypes.map((dtype) => [dtype, (op) => link(op, dtype)])];
  const ops = [...new Set(troubledFirst.map((cell) => cell.op))];
  return panel(
    ["Ops by dtype", "cases whose latest run passed"],
    table(definitions, ops, { className: "grid capped" }),
  );
}
