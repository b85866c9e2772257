import { get, query } from "../api.js";
import { h } from "../dom.js";
import { heading, muted, panel, rowLink, state } from "../parts/basics.js";
import { table } from "../parts/table.js";

const brief = (dtype) => dtype.replace("float", "f").replace("uint", "u").replace("int", "i");

const COLUMNS = [
  ["Op", (op) => rowLink(`#/ops/${op.name}`, op.name)],
  ["Tensors", (op) => h("code", { class: "clip" }, `${op.inputs.join(", ")} → ${op.outputs.join(", ")}`)],
  ["Meaning", (op) => op.formula, "wide"],
  ["Types", (op) => h("span", { class: "muted clip", title: op.dtypes.join(" ") }, op.dtypes.map(brief).join(" "))],
  ["Bundled kernel", (op) => (op.bundled ? "yes" : muted("no")), "number"],
];

export function opsPage({ show, signal, params }) {
  let wanted;
  async function find(search) {
    wanted = search;
    history.replaceState(history.state, "", `#/ops${query({ search })}`);
    const { items } = await get(`ops${query({ search })}`, signal);
    if (search !== wanted) return;
    const input = h("input", {
      value: search,
      size: 32,
      maxlength: 100,
      placeholder: "name or meaning, such as rope",
      "aria-label": "Search",
      oninput: (event) => find(event.target.value).catch((error) => signal.aborted || reportError(error)),
    });
    const rows = items.map((op) => ({ ...op, id: op.name }));
    const list = rows.length ? table(COLUMNS, rows, { className: "cards" }) : state("No op matches");
    show(heading(null, "Ops", input), panel("", list));
  }
  return find(params.get("search") ?? "");
}
