// Routes from the address's fragment to a page. A page gets its element, and a signal for when it is left.

import { token } from "./api.js";
import { fill, h } from "./dom.js";
import "./keyboard.js";
import { comparisonPage } from "./pages/comparison.js";
import { historyPage } from "./pages/history.js";
import { opPage } from "./pages/op.js";
import { opsPage } from "./pages/ops.js";
import { overviewPage } from "./pages/overview.js";
import { resultPage } from "./pages/result.js";
import { suitePage } from "./pages/suite.js";
import { suitesPage } from "./pages/suites.js";
import { loading, panel, state } from "./parts/basics.js";
import "./theme.js";

const ROUTES = [
  [/^\/?$/, "Results", overviewPage],
  [/^\/results\/(\w+)$/, "Results", resultPage],
  [/^\/cases\/(\w+)$/, "Results", historyPage],
  [/^\/suites$/, "Suites", suitesPage],
  [/^\/suites\/(\w+)$/, "Suites", suitePage],
  [/^\/suites\/(\w+)\/compare$/, "Suites", comparisonPage],
  [/^\/ops$/, "Ops", opsPage],
  [/^\/ops\/(\w+)$/, "Ops", opPage],
];

const main = document.querySelector("main");
let visit = new AbortController();
let shownPath;

async function show() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const [, path, search] = location.hash.match(/^#?([^?]*)(.*)$/);
  const [pattern, section, page] = ROUTES.find(([each]) => each.test(path)) ?? [];
  for (const link of document.querySelectorAll("nav a"))
    link.ariaCurrent = link.textContent === section ? "page" : null;
  document.title = `${section ?? "Not found"} · kverify`;
  const changedFilter = path === shownPath && document.activeElement.name;
  const root = h("div", { class: "stack" }, loading());
  main.replaceChildren(root);
  if (shownPath !== undefined) main.focus({ preventScroll: true });
  if (path !== shownPath) scrollTo(0, 0);
  shownPath = path;
  try {
    if (!page) throw new Error("There is no such page.");
    const running = page({ root, signal, id: path.match(pattern)[1], params: new URLSearchParams(search) });
    if (changedFilter) root.querySelector(`[name="${changedFilter}"]`)?.focus();
    await running;
  } catch (error) {
    if (signal.aborted) return;
    const retry = h("button", { type: "button", onclick: show }, "Try again");
    const problem = error instanceof TypeError ? `The service is not answering (${error.message}).` : error.message;
    fill(root, panel("", state("This can't be shown", h("p", { role: "alert" }, problem), retry)));
  }
}

function askForToken() {
  visit.abort();
  const input = h("input", { type: "password", required: true, pattern: "[ -~]+", autocomplete: "current-password" });
  const onsubmit = (event) => {
    event.preventDefault();
    token.set(input.value.trim());
    show();
  };
  fill(
    main,
    h(
      "form",
      { class: "panel narrow stack", onsubmit },
      h("h1", {}, "This service needs a token"),
      h("p", { class: "muted" }, "Its KVERIFY_TOKEN, or one from kverify token create. Only this tab keeps it."),
      token.get() && h("p", { class: "failed toned", role: "alert" }, "That token was refused."),
      h("label", { class: "field" }, "Token", input),
      h("button", { class: "primary" }, "Continue"),
    ),
  );
  input.focus();
}

addEventListener("hashchange", show);
addEventListener("unauthorized", askForToken);
show();
