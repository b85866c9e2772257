// Buttons that call the service.

import { file, post } from "../api.js";
import { h } from "../dom.js";
import { isUnfinished } from "../format.js";

/** A button that is disabled while it works, and says beside itself what went wrong. */
export function action(text, work, className) {
  const onclick = async ({ currentTarget: button }) => {
    button.disabled = true;
    button.nextSibling.textContent = "";
    try {
      await work(button);
    } catch (error) {
      button.nextSibling.textContent = ` ${error.message}`;
    }
    button.disabled = false;
    if (document.activeElement === document.body) button.focus({ preventScroll: true });
  };
  return h(
    "span",
    { key: text },
    h("button", { type: "button", class: className, onclick, keep: true }, text),
    h("span", { class: "failed toned", role: "alert", keep: true }),
  );
}

/** Fetched and then saved, since a plain link could not carry the token. */
export const download = (text, path, fileName) =>
  action(text, async () => {
    const href = URL.createObjectURL(await file(path));
    h("a", { href, download: fileName }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });

/** Gives a function from a run to its Cancel button. Once shown it keeps its place, so a late press does nothing. */
export function cancelling(path) {
  let wasShown = false;
  return (run) => {
    wasShown ||= isUnfinished(run);
    if (isUnfinished(run)) return action("Cancel", () => post(`${path}/cancel`));
    return wasShown && h("button", { type: "button", disabled: true }, "Cancel");
  };
}
