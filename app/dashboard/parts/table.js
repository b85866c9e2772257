import { h } from "../dom.js";
import { count } from "../format.js";
import { folded } from "./basics.js";
import { TERMS, explained } from "./terms.js";

/**
 * Each column is a title, a function from a row to its cell, and optionally a class.
 * Rows past the first `most` are folded away.
 */
export function table(definitions, rows, { className = "", most = Infinity } = {}) {
  const columns = definitions.filter(Boolean);
  const rest = rows.slice(most);
  return [
    grid(columns, rows.slice(0, most), className),
    rest.length > 0 && folded(`${count(rest.length)} more`, grid(columns, rest, `${className} capped`)),
    explained(columns.map(([title]) => title)),
  ];
}

function grid(columns, rows, className) {
  const head = columns.map(([title, , kind]) =>
    h("th", { key: title, class: kind, scope: "col", title: TERMS[title] }, title),
  );
  const cells = (row) =>
    columns.map(([title, content, kind]) => h("td", { key: title, class: kind, "data-title": title }, content(row)));
  const body = rows.map((row) => h("tr", { key: row.id ?? row.case }, cells(row)));
  return h(
    "div",
    { class: `scroll ${className}` },
    h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)),
  );
}
