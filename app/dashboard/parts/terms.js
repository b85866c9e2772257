// What the words in tables' headings mean.

import { h } from "../dom.js";

export const TERMS = {
  Bound: "The most that rounding can move this element in an honest kernel.",
  "Of bound": "The largest error, as a share of the most that rounding explains at that element. Over 100% fails.",
  Decisive:
    "The check was sharp enough that a wrong result would have failed it. A pass needs one such for each output.",
  "Not judged": "Elements for which no bound could be derived, as where an intermediate result overflows.",
  "Of limit": "The errors as a whole, as a share of the most that honest rounding noise explains. Over 100% fails.",
  "Vs rounded once": "The errors' root mean square, over that of the true result rounded once. 1 is the best possible.",
  Lean: "How much too large (+) or too small (−) the results are on average.",
  ULP: "The largest error in units of the last place: the gaps between neighbouring values of the dtype.",
  Spread: "The range of the middle half of the launches' times.",
  "GB/s": "The bytes of the kernel's tensors, over its median time.",
  "Speed-up": "The baseline's median time over the kernel's. Below 1, the kernel is the slower.",
  Took: "The whole job: building, launching and judging.",
  Axes: "x_1 is the size of axis 1 of x, and axes of one name have one size. The op combines elements along [these].",
  Domain: "The values that the kernel is tested on, where those are not all that the type holds.",
};

export function explained(titles) {
  const known = titles.filter((title) => Object.hasOwn(TERMS, title));
  const entries = known.map((title) => [h("dt", {}, title), h("dd", {}, TERMS[title])]);
  return (
    known.length > 0 &&
    h("details", { class: "terms", key: "terms" }, h("summary", {}, "What the columns mean"), h("dl", {}, entries))
  );
}
