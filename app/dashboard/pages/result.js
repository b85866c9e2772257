import { curlOptions, post, read, watch } from "../api.js";
import { fill, h } from "../dom.js";
import { caseName, isUnfinished } from "../format.js";
import { action, cancelling, download } from "../parts/actions.js";
import { badge, columns, heading, labelChips, muted, panel, time, toolbar } from "../parts/basics.js";
import { diagnosis, errorCharts, worstElements } from "../parts/diagnosis.js";
import * as measured from "../parts/measurements.js";
import { sourcePanels } from "../parts/source.js";

export async function resultPage({ show, signal, id }) {
  const path = `results/${id}`;
  const { text: requestText } = await read(`${path}/request`, signal);
  const [request, cancel] = [JSON.parse(requestText), cancelling(path)];
  await watch(path, signal, (result) => {
    const sources = sourcePanels(result, request);
    show(
      heading(result.status, caseName(result), muted(result.language)),
      toolbar([cancel(result), actions(result, requestText)], context(result)),
      h("div", { key: "command", id: "command", keep: true }),
      result.replay_of && replayNotice(result),
      diagnosis(result),
      sources.faulty,
      measured.noisePanel(result),
      errorCharts(result),
      columns(worstElements(result), measured.trialsPanel(result)),
      measured.activityPanel(result),
      measured.tuningPanel(result),
      measured.timingPanel(result),
      measured.tensorsPanel(result),
      sources.rest,
      measured.runPanel(result),
    );
    return isUnfinished(result);
  });
}

const context = (result) => [
  labelChips(result.labels),
  result.suite && h("a", { href: `#/suites/${result.suite}` }, `Suite ${result.group}`),
  h("a", { href: `#/cases/${result.case}` }, "History of this case"),
  time(result.created_at),
];

const replayNotice = (result) =>
  h(
    "p",
    {},
    badge("running", "replay"),
    [" of ", h("a", { href: `#/results/${result.replay_of}` }, "an earlier result")],
    ", with the source as it was then. It does not change the case's state.",
  );

function actions(result, requestText) {
  const path = `results/${result.id}`;
  const copy = async (button) => {
    const text = asCurl(requestText);
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      // Browsers offer the clipboard only over HTTPS and on localhost.
      const command = document.getElementById("command");
      fill(command, panel("Copy this command", h("pre", {}, text)));
      getSelection().selectAllChildren(command.querySelector("pre"));
    }
  };
  const replay = async () => (location.hash = `#/results/${(await post(`${path}/replay?wait=false`)).id}`);
  return [
    action("Copy as curl", copy),
    download("Download JSON", path, `kverify-${result.id}.json`),
    !isUnfinished(result) && action("Replay", replay),
    result.reproducer && download("Download reproducer", `${path}/reproducer`, `kverify-${result.id}.zip`),
  ];
}

/** The request is one line of JSON in a quoted here-document, so the shell reads nothing in it. */
function asCurl(requestText) {
  const address = new URL("verify", location.href).href.replaceAll("'", "%27");
  return `curl -sS '${address}'${curlOptions()} --data-binary @- <<'JSON'\n${requestText}\nJSON\n`;
}
