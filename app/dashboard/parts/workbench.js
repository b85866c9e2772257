// Editors for a request and its sources, with the verdict on them.

import { get, post, watch } from "../api.js";
import { h } from "../dom.js";
import { isUnfinished } from "../format.js";
import { action, cancelling } from "./actions.js";
import { badge, panel } from "./basics.js";
import { diagnosis, errorCharts } from "./diagnosis.js";
import { editor } from "./editor.js";
import { activityPanel, noisePanel } from "./measurements.js";
import { sourcePanels } from "./source.js";

const LABELS = { reference: "Reference", source: "Kernel", spec: "Request" };

const isSame = (texts, others) => Object.keys(texts).every((part) => texts[part] === others[part]);

/**
 * `starter` has the first text of each form part. The tab keeps a draft under `name`: its `texts`, the job that was
 * last `verified` with the texts of that time, and what there was `beforeReset`.
 */
export function workbench({ name, starter, controls, show, signal }) {
  let draft = JSON.parse(sessionStorage.getItem(`workbench ${name}`)) ?? { texts: starter };
  let [following, outcome, problem] = [new AbortController()];
  const isEdited = () => Boolean(draft.verified) && !isSame(draft.texts, draft.verified.texts);

  function keep(changed) {
    draft = changed;
    sessionStorage.setItem(`workbench ${name}`, JSON.stringify(draft));
  }

  function edit(part, text) {
    const wasEdited = isEdited();
    keep({ ...draft, texts: { ...draft.texts, [part]: text } });
    if (isEdited() !== wasEdited) render();
  }

  /** Shows a draft with its own verdict, or with none. */
  function open(changed) {
    keep(changed);
    following.abort();
    [following, outcome, problem] = [new AbortController()];
    render();
    return draft.verified && follow();
  }

  async function follow() {
    const path = `results/${draft.verified.job}`;
    const [cancel, until] = [cancelling(path), AbortSignal.any([signal, following.signal])];
    try {
      const request = await get(`${path}/request`, until);
      await watch(path, until, (result) => {
        outcome = { result, request, cancel };
        render();
        return isUnfinished(result);
      });
    } catch (error) {
      if (!until.aborted) refuse(error);
    }
  }

  function refuse(error) {
    problem = error.message;
    render();
  }

  async function verify() {
    const [body, { texts }] = [new FormData(), draft];
    for (const [part, text] of Object.entries(texts)) body.append(part, new Blob([text]), part);
    open({ ...draft, verified: null });
    const posted = await post("verify?wait=false", body).catch(refuse);
    if (!posted || signal.aborted) return;
    open({ ...draft, verified: { job: posted.id, texts } }).then(() => {
      if (!signal.aborted && !isEdited()) document.querySelector("main .verdict")?.scrollIntoView({ block: "nearest" });
    });
  }

  // Neither loses an edit: what it replaces becomes what Undo brings back.
  const own = () => !isSame(draft.texts, starter) && { texts: draft.texts, verified: draft.verified };
  const reset = () => open({ texts: starter, beforeReset: own() || draft.beforeReset });
  const undo = () => open({ ...draft.beforeReset, beforeReset: own() });

  function onkeydown(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    if (event.key === "Enter") event.currentTarget.querySelector("button.primary").click();
    if (event.key === "z" && draft.beforeReset && !own()) {
      event.preventDefault();
      undo();
    }
  }

  function render() {
    const editors = Object.keys(starter).map((part) =>
      editor(LABELS[part], draft.texts[part], (text) => edit(part, text), part === "spec" && "wrapped"),
    );
    const buttons = h(
      "div",
      { class: "row" },
      action("Verify", verify, "primary"),
      controls,
      h("button", { type: "button", onclick: reset }, "Reset"),
      draft.beforeReset && h("button", { type: "button", onclick: undo }, "Undo reset"),
      h("span", { class: "keys muted push" }, "Ctrl+Enter verifies · Tab indents · Esc, then Tab, moves on"),
    );
    show(
      h("div", { key: "editors", class: "panel stack", onkeydown }, h("div", { class: "editors" }, editors), buttons),
      h(
        "div",
        { key: "outcome", class: "stack", "aria-live": "polite" },
        problem && panel("", h("p", { class: "failed toned", role: "alert" }, problem)),
        outcome && verdict(outcome, isEdited()),
      ),
    );
  }

  return draft.verified ? follow() : render();
}

/** After an edit, a fault stays in view to be mended, but nothing looks like a verdict on the new text. */
function verdict({ result, request, cancel }, isEdited) {
  const status = isEdited ? badge("queued", "edited since it was verified") : badge(result.status);
  const link = h("a", { href: `#/results/${result.id}` }, "Open the whole result");
  const details = [
    diagnosis(result),
    sourcePanels(result, request).faulty,
    noisePanel(result),
    errorCharts(result),
    activityPanel(result),
  ];
  return [
    h("div", { class: "row" }, cancel(result), status, link),
    !(isEdited && result.passed) && h("div", { class: isEdited ? "stack outdated" : "stack" }, details),
  ];
}

/** As JSON with one field a line. The kernel's fields have lines of their own. */
export function pretty(request, indent = "  ") {
  const oneLine = (value) => JSON.stringify(value, null, 1).replace(/(,?)\n */g, (_, comma) => comma && ", ");
  const shown = (name, value) => (name === "kernel" ? pretty(value, `${indent}  `) : oneLine(value));
  const lines = Object.entries(request).map(([name, value]) => `${indent}"${name}": ${shown(name, value)}`);
  return `{\n${lines.join(",\n")}\n${indent.slice(2)}}`;
}
