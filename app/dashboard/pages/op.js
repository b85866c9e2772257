// One op, and a form to try a kernel for it.

import { get, query } from "../api.js";
import { h } from "../dom.js";
import { shape } from "../format.js";
import { facts, heading, muted, panel, state } from "../parts/basics.js";
import { choice } from "../parts/filters.js";
import { table } from "../parts/table.js";
import { pretty, workbench } from "../parts/workbench.js";

export async function opPage({ show, signal, id, params }) {
  const op = await get(`ops/${id}`, signal);
  const above = (...content) => show(heading(null, op.name), description(op), content);
  const languages = Object.keys(op.starters);
  if (!languages.length) return above(panel("", state("No worker has a language for this op")));
  const language = languages.find((each) => each === params.get("language")) ?? languages[0];
  const onchange = (event) => location.replace(`#/ops/${id}${query({ language: event.target.value })}`);
  const { source, ...kernel } = op.starters[language];
  await workbench({
    name: `${op.name} ${language}`,
    starter: { source, spec: pretty({ ...op.example, kernel }) },
    controls: choice(
      { "aria-label": "Language", onchange },
      languages.map((each) => [each, each]),
      language,
    ),
    show: above,
    signal,
  });
}

function description(op) {
  const attrs = Object.entries(op.attrs).map(([name, attr]) => [
    h("code", {}, name),
    `${attr.expected}; ${attr.required ? "required" : `default ${JSON.stringify(attr.default)}`}`,
  ]);
  const axes = ({ axes, combined_axes }) => axes.map((name, at) => (combined_axes.includes(at) ? `[${name}]` : name));
  const definitions = [
    ["Tensor", ({ name }) => h("code", {}, name)],
    ["Role", ({ name, sized }) => (op.outputs.includes(name) ? "output" : sized ? "input; give its shape" : "input")],
    ["Axes", (tensor) => h("code", {}, axes(tensor).join(" × "))],
    ["Example shape", ({ name }) => muted(shape(op.tensors[name]))],
    ["Type", ({ dtypes }) => typeRule(dtypes)],
    ["Domain", ({ name, domain }) => domain || (op.inputs.includes(name) && muted("any value")), "wide"],
  ];
  const tensors = Object.entries(op.tensor_details).map(([name, tensor]) => ({ ...tensor, name }));
  return panel(
    "",
    h("p", { class: "lead" }, op.formula),
    op.conventions && h("p", { class: "muted" }, op.conventions),
    facts([["Also called", op.aliases.join(", ")], ["Dtypes", op.dtypes.join(", ")], ...attrs]),
    table(definitions, tensors, { className: "spaced" }),
  );
}

/** From a tensor's own dtype for each of the request's. */
function typeRule(dtypes) {
  const own = [...new Set(Object.values(dtypes))];
  if (own.length === 1) return own[0];
  const exceptions = Object.keys(dtypes).filter((main) => dtypes[main] !== main);
  const rules = [...Map.groupBy(exceptions, (main) => dtypes[main])].map(
    ([type, mains]) => `${type} for ${mains.join(", ")}`,
  );
  return [...(exceptions.length < Object.keys(dtypes).length ? ["the request's dtype"] : []), ...rules].join("; ");
}
