import { query, watch } from "../api.js";
import { h } from "../dom.js";
import { STATUSES, count, isUnfinished, standing } from "../format.js";
import { cancelling, download } from "../parts/actions.js";
import { heading, labelChips, meter, panel, state, time, toolbar } from "../parts/basics.js";
import { filterBar, filtersFrom } from "../parts/filters.js";
import { rankings } from "../parts/ranking.js";
import { resultsTable } from "../parts/results-table.js";

const MOST_ROWS = 500;

// The suite shown last, so that a change of filter fetches only what has changed.
let known = {};

export function suitePage({ show, signal, id, params }) {
  const filters = filtersFrom(params, ["status", "name", "tag"]);
  if (known.id !== id) known = { id, cases: new Map(), since: 0 };
  const [own, cancel] = [known, cancelling(`suites/${id}`)];
  return watch(
    () => `suites/${id}${query({ since: own.since })}`,
    signal,
    (suite) => {
      own.since = suite.revision;
      for (const each of suite.cases) own.cases.set(each.id, each);
      const cases = [...own.cases.values()];
      const chosen = matching(cases, suite, filters);
      show(
        heading(suite.status, suite.name),
        toolbar([cancel(suite), actions(suite)], labelChips(suite.labels, "#/suites"), time(suite.created_at)),
        panel("", h("p", { class: "lead" }, suite.summary), meter(suite)),
        filterBar(`#/suites/${id}`, filters, async () => cases),
        rankings(chosen, suite),
        panel("Cases", caseList(chosen, suite)),
      );
      return isUnfinished(suite);
    },
  );
}

const actions = (suite) => [
  download("Download JUnit XML", `suites/${suite.id}/junit.xml`, "junit.xml"),
  h("a", { href: `#/suites/${suite.id}/compare` }, "Compare with an earlier run"),
];

function matching(cases, suite, { status: [status], name: [name = ""], tag: [tag] }) {
  const has = (text, part) => text.toLowerCase().includes(part.toLowerCase());
  return cases
    .filter((each) => (!status || each.status === status) && (!tag || each.tags.some((own) => has(own, tag))))
    .filter((each) => has(each.name, name) || (each.group !== suite.name && has(each.group, name)))
    .sort((a, b) => STATUSES.indexOf(standing(a)[0]) - STATUSES.indexOf(standing(b)[0]));
}

function caseList(cases, suite) {
  if (!cases.length) return state("No case matches these filters");
  const rest = cases.length - MOST_ROWS;
  return [
    resultsTable(cases.slice(0, MOST_ROWS), suite),
    rest > 0 && h("p", { class: "muted" }, `Filter to see the other ${count(rest)}.`),
  ];
}
