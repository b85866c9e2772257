// The small pieces that every page is made of.

import { call, query } from "../api.js";
import { h } from "../dom.js";
import { STATUSES, moment } from "../format.js";

export const badge = (status, text = status) => h("span", { class: `badge ${status}` }, text);
export const muted = (...content) => h("span", { class: "muted" }, content);
export const state = (title, ...content) => h("div", { class: "state" }, h("strong", {}, title), content);
export const loading = () => h("div", { class: "state", role: "status" }, "Loading…");
export const time = (text) =>
  h("time", { class: "muted", datetime: text, title: new Date(text).toString() }, moment(text));
export const rowLink = (href, text) => h("a", { class: "row-link clip", href, title: text }, text);
export const columns = (...panels) => panels.flat().some(Boolean) && h("div", { class: "columns" }, panels);

/** The title may be a pair: a heading, and a remark beside it. */
export function panel(title, ...content) {
  const [heading, remark] = [title].flat();
  return h("section", { class: "panel" }, heading && h("h2", {}, heading, remark && muted(remark)), content);
}

export function heading(status, title, ...actions) {
  document.title = `${title} · kverify`;
  return h(
    "div",
    { class: "row" },
    status && badge(status),
    h("h1", {}, title),
    h("div", { class: "row push" }, actions),
  );
}

export const facts = (pairs) =>
  h(
    "dl",
    {},
    pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );

/** Each column is a title, a function from a row to its cell, and optionally a class. */
export function table(definitions, rows, className = "") {
  const shown = definitions.filter(Boolean);
  const head = h(
    "tr",
    {},
    shown.map(([title, , kind]) => h("th", { class: kind, scope: "col" }, title)),
  );
  const cell = (content, kind) =>
    h("td", { class: kind, title: kind === "wide" && typeof content === "string" && content }, content);
  const body = rows.map((row) =>
    h(
      "tr",
      {},
      shown.map(([, content, kind]) => cell(content(row), kind)),
    ),
  );
  return h("div", { class: `scroll ${className}` }, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

export const labelChips = (labels, page = "#/") =>
  Object.entries(labels).map(([name, value]) => {
    const href = `${page}${query({ label: `${name}=${value}` })}`;
    return h(
      "a",
      { class: "chip", href, title: `${name}=${value}` },
      `${name}=${value.replace(/^([0-9a-f]{8})[0-9a-f]{32,}$/, "$1")}`,
    );
  });

export const meter = (counts) =>
  h(
    "div",
    { class: "meter" },
    STATUSES.toReversed()
      .map((each) => counts[each] && h("span", { class: each, style: { flexGrow: counts[each] } }))
      .filter(Boolean),
  );

/** A button that is disabled while it works, and says beside itself what went wrong. */
export function action(text, work, className) {
  const problem = h("span", { class: "failed toned", role: "alert" });
  const onclick = async () => {
    button.disabled = true;
    problem.textContent = "";
    try {
      await work(button);
    } catch (error) {
      problem.textContent = ` ${error.message}`;
    }
    button.disabled = false;
    if (document.activeElement === document.body) button.focus({ preventScroll: true });
  };
  const button = h("button", { type: "button", class: className, onclick }, text);
  return h("span", {}, button, problem);
}

/** Fetched and then saved, since a plain link could not carry the token. */
export const download = (text, path, fileName) =>
  action(text, async () => {
    const href = URL.createObjectURL(await (await call(path)).blob());
    h("a", { href, download: fileName }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });

/** Links to the newest page and to the one after this. */
export function pager(page, filters, cursor, next) {
  const older = next && h("a", { class: "push", href: `${page}${query({ ...filters, cursor: next })}` }, "Older →");
  return (
    (cursor || next) &&
    h("p", { class: "row" }, cursor && h("a", { href: `${page}${query(filters)}` }, "← Newest"), older)
  );
}
