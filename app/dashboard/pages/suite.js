import { post, query, watch } from "../api.js";
import { fill, h } from "../dom.js";
import { STATUSES, count, isUnfinished } from "../format.js";
import { action, download, heading, labelChips, loading, meter, panel, state, time } from "../parts/basics.js";
import { filterBar, filtersFrom } from "../parts/filters.js";
import { resultsTable } from "../parts/results-table.js";

const MOST_ROWS = 500;

// The suite shown last, so that a change of filter fetches only what has changed.
let known = {};

export function suitePage({ root, signal, id, params }) {
  const filters = filtersFrom(params, ["status", "name", "tag"]);
  const [head, list] = [h("div", { class: "stack" }), panel("", loading())];
  fill(root, head, filterBar(`#/suites/${id}`, filters), list);
  if (known.id !== id) known = { id, cases: new Map(), since: 0 };
  const own = known;
  return watch(
    () => `suites/${id}${query({ since: own.since })}`,
    signal,
    (suite) => {
      own.since = suite.revision;
      for (const each of suite.cases) own.cases.set(each.id, each);
      fill(head, heading(suite.status, suite.name, actions(suite)), summary(suite));
      fill(list, caseList([...own.cases.values()], filters));
      return isUnfinished(suite);
    },
  );
}

const actions = (suite) => [
  h("a", { href: `#/suites/${suite.id}/compare` }, "Compare with an earlier run"),
  isUnfinished(suite) && action("Cancel", () => post(`suites/${suite.id}/cancel`)),
  download("Download JUnit XML", `suites/${suite.id}/junit.xml`, "junit.xml"),
];

const summary = (suite) =>
  panel(
    "",
    h(
      "p",
      { class: "row" },
      h("span", { class: "lead" }, suite.summary),
      h("span", { class: "push" }, labelChips(suite.labels, "#/suites")),
      time(suite.created_at),
    ),
    meter(suite.counts),
  );

function caseList(cases, { status: [status], name: [name = ""], tag: [tag] }) {
  const matching = cases
    .filter((each) => (!status || each.status === status) && (!tag || each.tags.includes(tag.toLowerCase())))
    .filter((each) => each.name.toLowerCase().includes(name.toLowerCase()))
    .sort((a, b) => STATUSES.indexOf(a.status) - STATUSES.indexOf(b.status));
  if (!matching.length) return state("No case matches these filters");
  const rest = matching.length - MOST_ROWS;
  return [
    resultsTable(matching.slice(0, MOST_ROWS), { dated: false }),
    rest > 0 && h("p", { class: "muted" }, `Filter to see the other ${count(rest)}.`),
  ];
}
