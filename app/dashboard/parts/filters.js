// Filters live in the address, so that a view can be shared and survives a reload.

import { query } from "../api.js";
import { h } from "../dom.js";
import { STATUSES } from "../format.js";

export const filtersFrom = (params, names) => Object.fromEntries(names.map((name) => [name, params.getAll(name)]));
export const anySet = (filters) => Object.values(filters).flat().some(Boolean);

export const choice = (attributes, options, chosen) =>
  h(
    "select",
    attributes,
    options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );

export function filterBar(page, filters) {
  const apply = (event) => {
    event.preventDefault();
    const given = new FormData(form);
    location.hash =
      page +
      query(
        Object.fromEntries(Object.keys(filters).map((name) => [name, given.getAll(name).map((each) => each.trim())])),
      );
  };
  const control = (name, value) =>
    name === "status"
      ? choice({ name, "aria-label": name }, [["", "any status"], ...STATUSES.map((each) => [each, each])], value)
      : h("input", {
          name,
          value,
          "aria-label": name,
          placeholder: name === "label" ? "label, as branch=main" : name,
          size: name === "label" ? 22 : 12,
        });
  const controls = Object.entries(filters).map(([name, values]) =>
    (values.length ? values : [""]).map((value) => control(name, value)),
  );
  const clear = anySet(filters) && h("a", { href: page }, "Clear");
  const form = h("form", { class: "row", role: "search", onchange: apply, onsubmit: apply }, controls, clear);
  return form;
}
