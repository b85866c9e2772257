import { get, query, token, watch } from "../api.js";
import { h } from "../dom.js";
import { badge, heading, labelChips, meter, pager, panel, rowLink, state, time } from "../parts/basics.js";
import { anySet, asAsked, filterBar, filtersFrom } from "../parts/filters.js";
import { table } from "../parts/table.js";

const COLUMNS = [
  ["Status", (suite) => badge(suite.status)],
  ["Suite", (suite) => rowLink(`#/suites/${suite.id}`, suite.name), "case"],
  ["Cases", (suite) => meter(suite)],
  ["", (suite) => suite.summary],
  ["Labels", (suite) => labelChips(suite.labels, "#/suites"), "wide"],
  ["When", (suite) => time(suite.created_at), "number"],
];

export function suitesPage({ show, signal, params }) {
  const filters = filtersFrom(params, ["name", "label"]);
  const cursor = params.get("cursor");
  const examples = async () => (await get("suites?limit=100", signal)).items;
  return watch(`suites${query({ ...asAsked(filters), cursor })}`, signal, ({ items, next }) => {
    const list = [table(COLUMNS, items, { className: "cards" }), pager("#/suites", filters, cursor, next)];
    show(
      heading(null, "Suites", filterBar("#/suites", filters, examples)),
      panel("", items.length ? list : nothing(filters)),
    );
  });
}

function nothing(filters) {
  if (anySet(filters)) return state("No suite matches these filters");
  return state(
    "No suites yet",
    token.get() && h("p", {}, "With your token in KVERIFY_TOKEN:"),
    h("code", {}, `kverify run suite.yaml --server ${location.origin}`),
  );
}
