import { call, post, token, watch } from "../api.js";
import { fill, h } from "../dom.js";
import { caseName, isUnfinished } from "../format.js";
import { action, columns, download, heading, labelChips, panel, time } from "../parts/basics.js";
import { diagnosis, errorCharts, worstElements } from "../parts/diagnosis.js";
import { runPanel, tensorsPanel, timingPanel, trialsPanel, tuningPanel } from "../parts/measurements.js";
import { sourcePanels } from "../parts/source.js";

// A seed or an int64 element may have more digits than a number holds.
const exactIntegers = (_, value, context) => (/^-?\d{16,}$/.test(context?.source) ? context.source : value);

export async function resultPage({ root, signal, id }) {
  const requestText = await (await call(`results/${id}/request`, { signal })).text();
  const command = h("div");
  const show = (result) => {
    fill(
      root,
      heading(result.status, caseName(result), actions(result, requestText, command)),
      context(result),
      command,
      diagnosis(result),
      errorCharts(result),
      columns(worstElements(result), trialsPanel(result)),
      tuningPanel(result),
      timingPanel(result),
      tensorsPanel(result),
      sourcePanels(result, JSON.parse(requestText)),
      runPanel(result),
    );
    return isUnfinished(result);
  };
  await watch(`results/${id}`, signal, show, exactIntegers);
}

const context = (result) =>
  h(
    "div",
    { class: "row" },
    time(result.created_at),
    h("a", { href: `#/cases/${result.case}` }, "History of this case"),
    result.suite && h("a", { href: `#/suites/${result.suite}` }, `Suite ${result.group}`),
    h("span", {}, labelChips(result.labels)),
  );

function actions(result, requestText, command) {
  const path = `results/${result.id}`;
  const copy = async (button) => {
    const text = asCurl(requestText);
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      // Browsers offer the clipboard only over HTTPS and on localhost.
      fill(command, panel("Copy this command", h("pre", {}, text)));
      getSelection().selectAllChildren(command.querySelector("pre"));
    }
  };
  const replay = async () => (location.hash = `#/results/${(await post(`${path}/replay?wait=false`)).id}`);
  return [
    action("Copy as curl", copy),
    isUnfinished(result) ? action("Cancel", () => post(`${path}/cancel`)) : action("Replay", replay),
    download("Download JSON", path, `kverify-${result.id}.json`),
    result.reproducer && download("Download reproducer", `${path}/reproducer`, `kverify-${result.id}.zip`),
  ];
}

/** The request is one line of JSON in a quoted here-document, so the shell reads nothing in it. */
function asCurl(requestText) {
  const authorization = token.get() ? ' -H "Authorization: Bearer $KVERIFY_TOKEN"' : "";
  const address = new URL("verify", location.href).href.replaceAll("'", "%27");
  return `curl -sS '${address}'${authorization} --data-binary @- <<'JSON'\n${requestText}\nJSON\n`;
}
