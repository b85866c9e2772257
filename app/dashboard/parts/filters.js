// Filters live in the address, so that a view can be shared and survives a reload.

import { query } from "../api.js";
import { fill, h } from "../dom.js";
import { STATUSES } from "../format.js";

const MOST_SUGGESTIONS = 200;

/** What is typed matches parts. A link to one op or label adds `exact`. */
export const filtersFrom = (params, names) =>
  Object.fromEntries([...names, "exact"].map((name) => [name, params.getAll(name)]));
export const asAsked = ({ exact, ...filters }) => ({ ...filters, parts: !exact.length && anySet(filters) });
export const anySet = (filters) => Object.values(filters).flat().some(Boolean);

export const choice = (attributes, options, chosen) =>
  h(
    "select",
    attributes,
    options.map(([value, text]) => h("option", { key: value, value, selected: value === chosen }, text)),
  );

function valuesOf(item, filter) {
  if (filter === "label") return Object.entries(item.labels).map((pair) => pair.join("="));
  return filter === "tag" ? item.tags : item[filter];
}

/** `examples` gives the results or suites whose values are suggested. */
export function filterBar(page, { exact, ...filters }, examples) {
  const apply = (event) => {
    event.preventDefault();
    const given = new FormData(event.currentTarget);
    const values = Object.keys(filters).map((name) => [name, given.getAll(name).map((each) => each.trim())]);
    location.hash = page + query({ ...Object.fromEntries(values), exact: event.target.name === "status" && exact });
  };
  const suggest = async ({ target: { list, name } }) => {
    const values = new Set((await examples().catch(() => [])).flatMap((item) => valuesOf(item, name)));
    fill(
      list,
      [...values].slice(0, MOST_SUGGESTIONS).map((value) => h("option", { value })),
    );
  };
  const control = (name, value) =>
    name === "status"
      ? choice({ name, "aria-label": name }, [["", "any status"], ...STATUSES.map((each) => [each, each])], value)
      : h("input", {
          name,
          value,
          list: `${name}-suggestions`,
          autocomplete: "off",
          "aria-label": name,
          placeholder: name === "label" ? "label, as branch=main" : name,
          size: name === "label" ? 22 : 12,
          onfocus: suggest,
        });
  const controls = Object.entries(filters).map(([name, values]) => [
    (values.length ? values : [""]).map((value) => control(name, value)),
    h("datalist", { id: `${name}-suggestions`, keep: true }),
  ]);
  const clear = anySet(filters) && h("a", { href: page }, "Clear");
  return h("form", { class: "row", role: "search", onchange: apply, onsubmit: apply }, controls, clear);
}
