// A suite's right kernels, fastest first.

import { count, duration, problemName, times } from "../format.js";
import { muted, panel } from "./basics.js";
import { caseCell } from "./results-table.js";
import { table } from "./table.js";

const MOST_RANKINGS = 20;
const MOST_ROWS = 10;

const median = (result) => result.timing.median_ms;

/** Times are only compared between kernels for one problem on one device. The others are compared by speed-up. */
export function rankings(cases, suite) {
  const timed = cases.filter((each) => each.passed && each.timing);
  const groups = [...Map.groupBy(timed, (each) => [each.problem ?? each.id, each.shape, each.device].join()).values()];
  const rivalries = groups.filter((group) => group.length > 1);
  const alone = groups.filter((group) => group.length === 1 && group[0].timing.speedup).flat();
  return [
    rivalries.slice(0, MOST_RANKINGS).map((group) => {
      const title = [`Fastest right kernels for ${problemName(group[0])}`, group[0].device];
      const ranked = group.toSorted((a, b) => median(a) - median(b));
      return ranking(title, ranked, suite, (each) => times(median(each) / median(ranked[0])));
    }),
    rivalries.length > MOST_RANKINGS &&
      muted(`Filter to see the rankings of the other ${count(rivalries.length - MOST_RANKINGS)} problems.`),
    alone.length > 1 &&
      ranking(
        ["Right kernels by speed-up", "each over its own baseline"],
        alone.toSorted((a, b) => b.timing.speedup - a.timing.speedup),
        suite,
      ),
  ];
}

/** Why a place in the ranking may be chance. */
function doubt(result, first) {
  if (result.timing.disturbed) return muted("other jobs ran while it was timed");
  const isClose = first && result !== first && median(result) - median(first) < result.timing.spread_ms;
  return isClose && muted("as fast as the first, within the spread of its times");
}

function ranking(title, ranked, suite, againstFirst) {
  const definitions = [
    ["Rank", (each) => ranked.indexOf(each) + 1],
    ["Case", (each) => caseCell(each, suite), "case"],
    ["", (each) => doubt(each, againstFirst && ranked[0]), "wide"],
    ["Median", (each) => duration(median(each)), "number"],
    ["Spread", (each) => duration(each.timing.spread_ms), "number"],
    againstFirst && ["Time vs first", againstFirst, "number"],
    ranked.some((each) => each.timing.speedup) && ["Speed-up", (each) => times(each.timing.speedup), "number"],
  ];
  return panel(title, table(definitions, ranked, { className: "cards", most: MOST_ROWS }));
}
