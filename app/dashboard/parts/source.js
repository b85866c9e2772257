// A kernel's source, with compiler messages and findings at their lines.

import { h } from "../dom.js";
import { assignments } from "../format.js";
import { panel } from "./basics.js";

const MOST_LINES = 5000;
// As gcc and clang write it, or NVRTC with the line in brackets. `kernel.args` is the generated call, not the source.
const COMPILER_MESSAGE = /^kernel\.(?!args)\w+[:(](\d+)(?::\d+)?\)?: (?:fatal )?(error|warning|note)[^:]*: (.*)$/gm;
const TONES = { error: "failed", warning: "inconclusive", note: "queued" };

function messagesOf(result) {
  const compiled = [...(result.build?.log ?? "").matchAll(COMPILER_MESSAGE)].map(([, line, level, text]) => ({
    line: Number(line),
    tone: TONES[level],
    text: `${level}: ${text}`,
  }));
  const repeats = (finding) => finding.kind === "build_error" && compiled.some(({ line }) => line === finding.line);
  const found = result.findings.filter((finding) => finding.line && !repeats(finding));
  return [...compiled, ...found.map(({ line, message }) => ({ line, tone: "failed", text: message }))];
}

function listing(source, messages = []) {
  const lines = source.trimEnd().split(/\r?\n/);
  const rows = lines.slice(0, MOST_LINES).map((text, at) => {
    const here = messages.filter(({ line }) => line === at + 1);
    return [
      h("div", { class: here.length ? `line flagged ${here[0].tone}` : "line", "data-line": at + 1 }, text),
      here.map((message) => h("div", { class: `message ${message.tone}` }, message.text)),
    ];
  });
  const rest =
    lines.length > MOST_LINES &&
    h("p", { class: "muted" }, `${lines.length - MOST_LINES} more lines are in the request.`);
  return h("div", { class: "source scroll", tabindex: 0 }, rows, rest);
}

export function sourcePanels(result, request) {
  const logs = { "Compiler log": result.build?.log, "Standard output": result.stdout, "Standard error": result.stderr };
  const kernel = request.kernel?.source;
  return [
    kernel &&
      panel(
        ["Source", `${result.language} ${assignments(request.kernel.defines)}`],
        listing(kernel, messagesOf(result)),
      ),
    !request.kernel && panel(["Source", "the op's bundled kernel"]),
    result.build?.generated_source && panel("Generated source", listing(result.build.generated_source)),
    request.reference?.source && panel("Reference", listing(request.reference.source)),
    Object.entries(logs).map(([title, log]) => log?.trim() && panel(title, h("pre", { tabindex: 0 }, log))),
  ];
}
