// The small pieces that every page is made of.

import { query } from "../api.js";
import { h } from "../dom.js";
import { STATUSES, label, moment, standing } from "../format.js";

export const badge = (status, text = status) => h("span", { class: `badge ${status}` }, text);
export const muted = (...content) => h("span", { class: "muted" }, content);
export const state = (title, ...content) => h("div", { class: "state" }, h("strong", {}, title), content);
export const loading = () => h("div", { class: "state", role: "status" }, "Loading…");
export const time = (text) =>
  h("time", { class: "muted", datetime: text, title: new Date(text).toString() }, moment(text));
export const rowLink = (href, text) => h("a", { class: "row-link", href }, text);
export const columns = (...panels) => panels.flat().some(Boolean) && h("div", { class: "columns" }, panels);

/** The title may be a pair: a heading, and a remark beside it. */
export function panel(title, ...content) {
  const [heading, remark] = [title].flat();
  return h(
    "section",
    { key: heading, class: "panel" },
    heading && h("h2", {}, heading, remark && muted(remark)),
    content,
  );
}

export function heading(status, title, ...beside) {
  document.title = `${title} · kverify`;
  return h("div", { key: "heading", class: "row" }, h("h1", {}, status && [badge(status), " "], title), beside);
}

/** Buttons come first and run from the left, so that nothing that appears later moves them. */
export const toolbar = (buttons, ...context) =>
  h("div", { key: "toolbar", class: "row" }, buttons, h("div", { class: "row push" }, context));

export const facts = (pairs) =>
  h(
    "dl",
    {},
    pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );

export const folded = (title, ...content) => h("details", { key: title }, h("summary", {}, title), content);

export const labelChips = (labels, page = "#/") =>
  Object.entries(labels).map((pair) => {
    const title = pair.join("=");
    return h("a", { class: "chip", href: `${page}${query({ label: title, exact: 1 })}`, title }, label(pair));
  });

/** Of a suite's cases. */
export function meter({ counts, xfail = {} }) {
  const part = (status, isMeantToFail, cases) =>
    cases > 0 && h("span", { class: standing({ status, xfail: isMeantToFail })[0], style: { flexGrow: cases } });
  const parts = STATUSES.toReversed().map((status) => [
    part(status, false, counts[status] - (xfail[status] ?? 0)),
    part(status, true, xfail[status]),
  ]);
  return h("div", { class: "meter" }, parts);
}

/** Links to the newest page and to the one after this. */
export function pager(page, filters, cursor, next) {
  const older = next && h("a", { class: "push", href: `${page}${query({ ...filters, cursor: next })}` }, "Older →");
  return (
    (cursor || next) &&
    h("p", { class: "row" }, cursor && h("a", { href: `${page}${query(filters)}` }, "← Newest"), older)
  );
}
