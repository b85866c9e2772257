// One op, and a form to try a kernel for it.

import { get, post, watch } from "../api.js";
import { fill, h } from "../dom.js";
import { isUnfinished, shape } from "../format.js";
import { action, badge, facts, heading, muted, panel, state } from "../parts/basics.js";
import { diagnosis, errorCharts } from "../parts/diagnosis.js";
import { choice } from "../parts/filters.js";
import { sourcePanels } from "../parts/source.js";

export async function opPage({ root, signal, id }) {
  const op = await get(`ops/${id}`, signal);
  const outcome = h("div", { class: "stack", "aria-live": "polite" });
  const editor = (className) =>
    h("textarea", { class: className, rows: 16, spellcheck: "false", autocapitalize: "off" });
  const [source, spec] = [editor(), editor("wrapped")];
  const languages = Object.keys(op.starters);
  if (!languages.length)
    return fill(root, heading(null, op.name), description(op), panel("", state("No worker has a language for this op")));
  const language = choice(
    { "aria-label": "Language", onchange: load },
    languages.map((each) => [each, each]),
    languages[0],
  );

  // Edits outlive a visit to the result's page, and a change of language.
  const draftKey = () => `draft ${op.name} ${language.value}`;
  const save = () => sessionStorage.setItem(draftKey(), JSON.stringify([source.value, spec.value]));
  function load() {
    const { source: starter, ...kernel } = op.starters[language.value];
    [source.value, spec.value] = JSON.parse(sessionStorage.getItem(draftKey())) ?? [
      starter,
      pretty({ ...op.example, kernel }),
    ];
  }
  function reset() {
    sessionStorage.removeItem(draftKey());
    load();
  }

  async function verify() {
    const body = new FormData();
    body.append("spec", new Blob([spec.value]), "spec.json");
    body.append("source", new Blob([source.value]), "kernel");
    fill(outcome);
    const { id: job } = await post("verify?wait=false", body);
    await watch(`results/${job}`, signal, (result) => {
      const link = h("a", { href: `#/results/${job}` }, "Open the whole result");
      const messages =
        result.findings.some((finding) => finding.line) && sourcePanels(result, { kernel: { source: source.value } });
      fill(
        outcome,
        h("div", { class: "row" }, badge(result.status), link),
        diagnosis(result),
        errorCharts(result),
        messages,
      );
      return isUnfinished(result);
    });
    outcome.scrollIntoView({ block: "nearest" });
  }

  const submit = action("Verify", verify, "primary");
  const onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && submit.firstChild.click();
  const form = h(
    "div",
    { class: "with-side", oninput: (event) => event.target !== language && save(), onkeydown },
    panel(
      "",
      h(
        "div",
        { class: "stack" },
        h("label", { class: "field" }, "Kernel", source),
        h("div", { class: "row" }, language, action("Reset", reset), submit, muted("Ctrl+Enter")),
      ),
    ),
    panel("", h("label", { class: "field" }, "Request", spec)),
  );
  load();
  fill(root, heading(null, op.name), description(op), form, outcome);
}

/** One field a line, with the kernel's fields on lines of their own. */
function pretty(request, indent = "  ") {
  const shown = (name, value) =>
    name === "kernel" ? pretty(value, `${indent}  `) : JSON.stringify(value).replaceAll('","', '", "');
  const lines = Object.entries(request).map(([name, value]) => `${indent}"${name}": ${shown(name, value)}`);
  return `{\n${lines.join(",\n")}\n${indent.slice(2)}}`;
}

function description(op) {
  const tensors = (names) => names.map((name) => `${name} ${shape(op.tensors[name] ?? [])}`).join(", ");
  const attrs = Object.entries(op.attrs).map(([name, attr]) => [
    h("code", {}, name),
    `${attr.expected}; ${attr.required ? "required" : `default ${JSON.stringify(attr.default)}`}`,
  ]);
  return panel(
    "",
    h("p", { class: "lead" }, op.formula),
    facts([
      ["Inputs", tensors(op.inputs)],
      ["Outputs", tensors(op.outputs)],
      ["Types", op.dtypes.join(", ")],
      ...attrs,
    ]),
  );
}
