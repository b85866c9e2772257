// Numbers, times and names as text. NaN and infinities arrive as strings.

export function number(value, digits = 4) {
  if (value == null) return "";
  if (typeof value === "string") return value.replace("Infinity", "∞");
  const size = Math.abs(value);
  if (Number.isInteger(value) && size < 1e15) return String(value);
  return size < 1e-3 || size >= 1e6 ? value.toExponential(digits - 2) : String(Number(value.toPrecision(digits)));
}

export const count = (value) => value.toLocaleString("en");

export const times = (value) => (value == null ? "" : `${number(value, 3)}×`);

/** A share of the bound: a percentage within it, a multiple beyond. */
export function share(value) {
  if (value == null) return "";
  if (typeof value === "string") return number(value);
  return value <= 1 ? `${Math.round(value * 100)}%` : times(value);
}

export function duration(ms) {
  if (ms == null) return "";
  return ms >= 1000 ? `${number(ms / 1000, 3)} s` : ms >= 1 ? `${number(ms, 3)} ms` : `${number(ms * 1000, 3)} µs`;
}

/** The time of day, with the date unless it is today's. */
export function moment(text) {
  const date = new Date(text);
  const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(
    undefined,
    today ? { ...clock, second: "2-digit" } : { ...clock, month: "short", day: "numeric" },
  );
}

export const shape = (sizes) => sizes.join("x") || "scalar";
export const words = (name) => name.replaceAll("_", " ");
export const problemName = (result) => `${result.op} ${result.dtype} ${shape(result.shape)}`;
export const caseName = (result) => result.name ?? problemName(result);
/** A commit's hash is cut to its start. */
export const label = ([name, value]) => `${name}=${value.replace(/^([0-9a-f]{8})[0-9a-f]{32,}$/, "$1")}`;
export const isUnfinished = (run) => run.status === "queued" || run.status === "running";

export const assignments = (values) =>
  Object.entries(values ?? {})
    .map(([name, value]) => `${name}=${typeof value === "string" ? value.replace(/^=/, "") : JSON.stringify(value)}`)
    .join(" ");

const IF_MEANT_TO_FAIL = { failed: ["queued", "failed as expected"], passed: ["failed", "passed unexpectedly"] };

/** A result's tone and words. They are its status, unless its suite expects it to fail. */
export const standing = ({ status, xfail }) => (xfail && IF_MEANT_TO_FAIL[status]) || [status, status];

export const STATUSES = ["failed", "error", "inconclusive", "running", "queued", "cancelled", "passed"];
