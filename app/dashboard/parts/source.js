// The sources of a kernel and of its reference, with compiler messages and findings at their lines.

import { h } from "../dom.js";
import { assignments, count } from "../format.js";
import { folded, panel } from "./basics.js";

const MOST_LINES = 5000;
// As gcc and clang write it, or NVRTC with the line in brackets.
const COMPILER_MESSAGE = /^([^\s:(]+)[:(](\d+)(?::\d+)?\)?: (?:fatal )?(error|warning|note)[^:]*: (.*)$/gm;
// `kernel.args` is the generated call.
const DEFAULT_PATH = /^kernel\.(?!args)\w+$/;
const TONES = { error: "failed", warning: "inconclusive", note: "queued" };

/** The kernel's file that a compiler means, or "" for its source. Some compilers put the project's folder in front. */
function fileAt(logged, { path, files = {} } = {}) {
  const names = [logged, logged.replace(/^(\.\/|project\/)+/, "")];
  const isSource = (name) => (path ? name === path : DEFAULT_PATH.test(name));
  return names.find((name) => Object.hasOwn(files, name)) ?? (names.some(isSource) ? "" : logged);
}

function kernelMessages(result, kernel) {
  const log = [...new Set(result.build?.log.split("\n"))].join("\n");
  const compiled = [...log.matchAll(COMPILER_MESSAGE)].map(([, path, line, level, text]) => ({
    file: fileAt(path, kernel),
    line: Number(line),
    tone: TONES[level],
    text: `${level}: ${text}`,
  }));
  const found = result.findings.flatMap(({ kind, file, line, other_line, message }) => {
    const at = (line, text) => ({ file: file ?? "", line, tone: "failed", text });
    const isRepeat = (each) => each.file === (file ?? "") && each.line === line && each.tone === "failed";
    if (!line || (kind === "build_error" && compiled.some(isRepeat))) return [];
    const other = other_line && other_line !== line && at(other_line, `the other access of the race with line ${line}`);
    return other ? [at(line, message), other] : [at(line, message)];
  });
  return [...found, ...compiled];
}

/** It opens at its first error. A message from past the end, as for a missing brace, goes on the last line. */
function listing(source, given = []) {
  const lines = source.trimEnd().split(/\r\n?|\n/);
  const messages = given.map((each) => ({ ...each, line: Math.min(each.line, lines.length) }));
  const target = (messages.find(({ tone }) => tone === "failed") ?? messages[0])?.line ?? 0;
  const skipped = Math.max(0, Math.min(target - MOST_LINES / 2, lines.length - MOST_LINES));
  const rows = lines.slice(skipped, skipped + MOST_LINES).map((text, at) => {
    const here = messages.filter(({ line }) => line === skipped + at + 1);
    const flags = here.length ? `flagged ${here[0].tone}` : "";
    return [
      h("div", { class: `line ${flags}`, "data-line": skipped + at + 1 }, text),
      here.map((message) => h("div", { class: `message ${message.tone}` }, message.text)),
    ];
  });
  const rest =
    lines.length > MOST_LINES &&
    h("p", { class: "muted" }, `${count(lines.length - MOST_LINES)} more lines are in the request.`);
  const box = h("div", { key: target, class: "source scroll", tabindex: 0 }, rows, rest);
  // Only a box that is new gets onto the page, so one that the reader has scrolled stays as it is.
  if (target) requestAnimationFrame(() => (box.scrollTop = rows[target - skipped - 1][0].offsetTop - 120));
  return box;
}

/** A source and the files beside it. Those with no message are folded away. */
function project(title, { source, path, files = {} }, messages) {
  const within = (path) => messages.filter(({ file }) => file === path);
  const [marked, plain] = [true, false].map((has) =>
    Object.keys(files).filter((path) => within(path).length > 0 === has),
  );
  const others = plain.map((path) => folded(path, h("pre", { tabindex: 0 }, files[path])));
  return panel(
    title,
    marked.map((path) => h("div", { key: path }, h("h3", {}, path), listing(files[path], within(path)))),
    source && [marked.length > 0 && h("h3", {}, path ?? "The source itself"), listing(source, within(""))],
    others.length > 8 ? folded(`${count(others.length)} more files`, others) : others,
  );
}

/** In two lists: the panels that show where a fault lies, and the rest. */
export function sourcePanels(result, { kernel, reference, baseline }) {
  const inReference = result.reference_line
    ? [{ file: "", line: result.reference_line, tone: "failed", text: result.summary }]
    : [];
  const sources = [
    [["Source", `${result.language} ${assignments(kernel?.defines)}`], kernel, kernelMessages(result, kernel)],
    ["Reference", reference, inReference],
    ["Baseline", baseline, []],
  ].filter(([, holder]) => holder?.source);
  const isFaulty = ([, , messages]) => messages.some(({ tone }) => tone === "failed");
  const logs = { "Compiler log": result.build?.log, "Standard output": result.stdout, "Standard error": result.stderr };
  return {
    faulty: sources.filter(isFaulty).map((each) => project(...each)),
    rest: [
      !kernel?.source && panel(["Source", kernel?.library ? "a prebuilt library" : "the op's bundled kernel"]),
      sources.filter((each) => !isFaulty(each)).map((each) => project(...each)),
      result.build?.generated_source && panel("Generated source", listing(result.build.generated_source)),
      Object.entries(logs).map(([title, log]) => log?.trim() && panel(title, h("pre", { tabindex: 0 }, log))),
    ],
  };
}
