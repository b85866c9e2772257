import { query, watch } from "../api.js";
import { fill, h } from "../dom.js";
import { badge, labelChips, loading, meter, pager, panel, rowLink, state, table, time } from "../parts/basics.js";
import { anySet, filterBar, filtersFrom } from "../parts/filters.js";

const COLUMNS = [
  ["Status", (suite) => badge(suite.status)],
  ["Suite", (suite) => rowLink(`#/suites/${suite.id}`, suite.name)],
  ["Cases", (suite) => meter(suite.counts)],
  ["", (suite) => suite.summary],
  ["Labels", (suite) => labelChips(suite.labels, "#/suites"), "wide"],
  ["When", (suite) => time(suite.created_at), "number"],
];

export function suitesPage({ root, signal, params }) {
  const filters = filtersFrom(params, ["name", "label"]);
  const cursor = params.get("cursor");
  const list = panel("", loading());
  const nothing = anySet(filters)
    ? state("No suite matches these filters")
    : state("No suites yet", h("code", {}, `kverify run suite.yaml --server ${location.origin}`));
  fill(root, h("div", { class: "row" }, h("h1", {}, "Suites"), filterBar("#/suites", filters)), list);
  return watch(`suites${query({ ...filters, cursor })}`, signal, ({ items, next }) =>
    fill(list, items.length ? [table(COLUMNS, items), pager("#/suites", filters, cursor, next)] : nothing),
  );
}
