// A text area for code.

import { h } from "../dom.js";

const INDENT = "    ";

export const editor = (label, text, onchange, className) =>
  h(
    "label",
    { class: "field" },
    label,
    h(
      "textarea",
      {
        class: className,
        "aria-label": label,
        rows: 18,
        spellcheck: "false",
        autocapitalize: "off",
        oninput: (event) => onchange(event.target.value),
        onkeydown,
      },
      text,
    ),
  );

let isLeaving = false;

/** Tab indents and Shift+Tab outdents. Straight after Escape they move on, as anywhere else. */
function onkeydown(event) {
  if (event.key === "Tab" && !isLeaving) {
    event.preventDefault();
    indent(event.target, event.shiftKey);
  }
  if (event.key !== "Shift") isLeaving = event.key === "Escape";
}

function indent(area, isBack) {
  const { value, selectionStart: start, selectionEnd: end } = area;
  if (start === end && !isBack) return type(INDENT);
  const from = value.slice(0, start).lastIndexOf("\n") + 1;
  const to = `${value}\n`.indexOf("\n", Math.max(start, end - 1));
  const lines = value.slice(from, to);
  const moved = isBack ? lines.replace(/^( {1,4}|\t)/gm, "") : lines.replace(/^(?=.)/gm, INDENT);
  if (moved === lines) return;
  area.setSelectionRange(from, to);
  type(moved);
  const caret = Math.max(from, start + moved.length - lines.length);
  area.setSelectionRange(...(start === end ? [caret, caret] : [from, from + moved.length]));
}

// Deprecated, but the only way to edit that Ctrl+Z can undo.
const type = (text) => document.execCommand("insertText", false, text);
