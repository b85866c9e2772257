import { get, query } from "../api.js";
import { fill, h } from "../dom.js";
import { loading, muted, panel, rowLink, state, table } from "../parts/basics.js";

const brief = (dtype) => dtype.replace("float", "f").replace("uint", "u").replace("int", "i");

const COLUMNS = [
  ["Op", (op) => rowLink(`#/ops/${op.name}`, op.name)],
  ["Tensors", (op) => h("code", { class: "clip" }, `${op.inputs.join(", ")} → ${op.outputs.join(", ")}`)],
  ["Meaning", (op) => op.formula, "wide"],
  ["Types", (op) => h("span", { class: "muted clip", title: op.dtypes.join(" ") }, op.dtypes.map(brief).join(" "))],
  ["Bundled kernel", (op) => (op.bundled ? "yes" : muted("no")), "number"],
];

export async function opsPage({ root, signal, params }) {
  const search = h("input", {
    name: "search",
    value: params.get("search"),
    placeholder: "name or meaning",
    "aria-label": "Search",
  });
  const list = panel("", loading());
  fill(root, h("div", { class: "row" }, h("h1", {}, "Ops"), search), list);
  const { items } = await get("ops", signal);
  const show = () => {
    const matching = items.filter((op) =>
      `${op.name} ${op.formula}`.toLowerCase().includes(search.value.trim().toLowerCase()),
    );
    fill(list, matching.length ? table(COLUMNS, matching) : state("No op matches"));
    history.replaceState(null, "", `#/ops${query({ search: search.value })}`);
  };
  search.addEventListener("input", show);
  show();
}
