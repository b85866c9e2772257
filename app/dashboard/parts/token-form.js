import { token } from "../api.js";
import { h } from "../dom.js";

/** Asks for a token: the first, one in place of a refused one, or just another. */
export function tokenForm({ isRefused, done }) {
  const input = h("input", { type: "password", required: true, pattern: "[ -~]+", autocomplete: "current-password" });
  const use = (value) => {
    token.set(value);
    done();
  };
  const onsubmit = (event) => {
    event.preventDefault();
    use(input.value.trim());
  };
  const button = (text, onclick) => !isRefused && h("button", { type: "button", onclick }, text);
  return h(
    "form",
    { class: "panel narrow stack", onsubmit },
    h("h1", {}, isRefused ? "This service needs a token" : "Use another token"),
    h("p", { class: "muted" }, "Its KVERIFY_TOKEN, or one from kverify token create. Only this tab keeps it."),
    isRefused && token.get() && h("p", { class: "failed toned", role: "alert" }, "That token was refused."),
    h("label", { class: "field" }, "Token", input),
    h(
      "div",
      { class: "row" },
      h("button", { class: "primary" }, "Continue"),
      button("Keep the old one", done),
      button("Forget it", () => use("")),
    ),
  );
}
