import { query, watch } from "../api.js";
import { fill } from "../dom.js";
import { caseName, duration, share } from "../format.js";
import { heading, pager, panel, state } from "../parts/basics.js";
import { trend } from "../parts/charts.js";
import { resultsTable } from "../parts/results-table.js";

export function historyPage({ root, signal, id, params }) {
  const cursor = params.get("cursor");
  return watch(`results${query({ case: id, limit: 100, cursor })}`, signal, ({ items, next }) => {
    if (!items.length) return fill(root, panel("", state("This case has never run")));
    const judged = items.filter((run) => run.bound_used != null).reverse();
    const timed = items.filter((run) => run.timing).reverse();
    const median = (run) => run.timing.median_ms;
    fill(
      root,
      heading(!cursor && items[0].status, `History of ${caseName(items[0])}`),
      [
        judged.length > 0 &&
          panel(
            ["Largest error", "as a share of its bound"],
            trend("Error by run", judged, (run) => run.bound_used, share, 1),
          ),
        timed.length > 0 &&
          panel(
            ["Kernel time", "median"],
            trend("Time by run", timed, median, duration, Math.max(...timed.map(median))),
          ),
      ],
      panel("", resultsTable(items, { labelled: true }), pager(`#/cases/${id}`, {}, cursor, next)),
    );
  });
}
