import { h } from "../dom.js";
import { count } from "../format.js";
import { badge, facts, muted, panel } from "./basics.js";

const listed = (names) => names.join(", ") || "none";

/** The queue, the workers and their devices. */
export function workersPanel(found) {
  const figure = (name) => h("div", {}, h("strong", {}, count(found[name])), muted(name));
  const names = (items) => items.map((each) => each.name);
  const buildOnly = found.languages.filter((each) => each.builds && !each.devices.length);
  return panel(
    "Queue and workers",
    h("div", { class: "figures" }, ["queued", "running", "workers"].map(figure)),
    facts([
      ["Hosts", listed(names(found.hosts))],
      ["Devices", listed(found.devices.map((each) => `${each.name}: ${each.description}`))],
      ["Languages", listed(names(found.languages.filter((each) => each.devices.length)))],
      ...(buildOnly.length ? [["Builds only", listed(names(buildOnly))]] : []),
      ["Sandbox", found.hosts.every((each) => each.sandbox === "on") ? "on" : badge("error", "off")],
    ]),
  );
}
