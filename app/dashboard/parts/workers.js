import { get } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { badge, facts, muted, panel } from "./basics.js";

/** The queue, the workers and their devices. */
export async function workersPanel(signal) {
  const health = await get("health", signal);
  const figure = (name) => h("div", {}, h("strong", {}, count(health[name])), muted(name));
  return panel(
    "Queue and workers",
    h("div", { class: "figures" }, ["queued", "running", "workers"].map(figure)),
    facts([
      ["Devices", health.devices.join(", ")],
      ["Languages", health.languages.join(", ")],
      ["Sandbox", health.sandbox === "on" ? "on" : badge("error", "off")],
    ]),
  );
}
