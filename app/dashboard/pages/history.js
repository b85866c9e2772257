import { get, query, watch } from "../api.js";
import { caseName, duration, share } from "../format.js";
import { heading, muted, pager, panel, state } from "../parts/basics.js";
import { trend } from "../parts/charts.js";
import { resultsTable } from "../parts/results-table.js";

const VERDICTS = ["passed", "failed", "inconclusive", "error"];

export function historyPage({ show, signal, id, params }) {
  const cursor = params.get("cursor");
  return watch(`results${query({ case: id, limit: 100, cursor })}`, signal, async ({ items, next }) => {
    if (!items.length) return show(panel("", state("This case has never run")));
    const latest = await get(`results${query({ case: id, status: VERDICTS, replays: "false", limit: 1 })}`, signal);
    const runs = items.filter((run) => !run.replay_of).reverse();
    const judged = runs.filter((run) => run.bound_used != null);
    const timed = runs.filter((run) => run.timing);
    const median = (run) => run.timing.median_ms;
    show(
      heading(
        latest.items[0]?.status,
        `History of ${caseName(items[0])}`,
        runs.length < items.length && muted("Replays count toward neither this state nor the charts."),
      ),
      judged.length > 0 &&
        panel(
          ["Largest error", "as a share of its bound"],
          trend("Error by run", judged, (run) => run.bound_used, share, 1),
        ),
      timed.length > 0 &&
        panel(["Kernel time", "median"], trend("Time by run", timed, median, duration, Math.max(...timed.map(median)))),
      panel("", resultsTable(items), pager(`#/cases/${id}`, {}, cursor, next)),
    );
  });
}
