// Routes from the address's fragment to a page. A page gets `show` for its content, and a signal for when it is left.

import { token } from "./api.js";
import { fill, h } from "./dom.js";
import "./keyboard.js";
import { comparisonPage } from "./pages/comparison.js";
import { historyPage } from "./pages/history.js";
import { opPage } from "./pages/op.js";
import { opsPage } from "./pages/ops.js";
import { overviewPage } from "./pages/overview.js";
import { pytorchPage } from "./pages/pytorch.js";
import { resultPage } from "./pages/result.js";
import { suitePage } from "./pages/suite.js";
import { suitesPage } from "./pages/suites.js";
import { loading, panel, state } from "./parts/basics.js";
import { tokenForm } from "./parts/token-form.js";
import { swapPlaces } from "./places.js";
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
  [/^\/pytorch$/, "PyTorch", pytorchPage],
];

const main = document.querySelector("main");
const tokenButton = document.getElementById("token");
let visit = new AbortController();
let shownPath;

async function route() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const [, path, search] = location.hash.match(/^#?([^?]*)(.*)$/);
  const [pattern, section, page] = ROUTES.find(([each]) => each.test(path)) ?? [];
  for (const link of document.querySelectorAll("nav a"))
    link.ariaCurrent = link.textContent === section ? "page" : null;
  document.title = `${section ?? "Not found"} · kverify`;
  tokenButton.hidden = !token.get();
  let arrive = swapPlaces();
  // With only other filters, the page stays until it can be updated in place.
  if (path !== shownPath) {
    main.replaceChildren(loading());
    if (shownPath !== undefined) main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  shownPath = path;
  const show = (...content) => {
    if (signal.aborted) return;
    fill(main, content);
    arrive?.();
    arrive = null;
  };
  try {
    if (!page) throw new Error("There is no such page.");
    await page({ show, signal, id: path.match(pattern)[1], params: new URLSearchParams(search) });
  } catch (error) {
    const retry = h("button", { type: "button", onclick: route }, "Try again");
    show(panel("", state("This can't be shown", h("p", { role: "alert" }, error.message), retry)));
    if (!signal.aborted) visit.abort();
  }
}

function askForToken({ type }) {
  visit.abort();
  shownPath = null;
  main.replaceChildren(tokenForm({ isRefused: type === "unauthorized", done: route }));
  main.querySelector("input").focus();
}

addEventListener("hashchange", route);
addEventListener("unauthorized", askForToken);
tokenButton.addEventListener("click", askForToken);
route();
