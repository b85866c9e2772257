// Calls to the service, with the token if it needs one, and the notice for when it does not answer.

const POLL_MS = 1000;
const SILENT_MS = 4000;
const GIVE_UP_MS = 60_000;
const TRY_AGAIN = [undefined, 502, 503, 504];

export class ApiError extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
};

/** What a curl command needs to be let in. It never holds the token itself. */
export const curlOptions = () => (token.get() ? ' -H "Authorization: Bearer $KVERIFY_TOKEN"' : "");

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const unanswered = new Set();

/** The notice is up for just as long as some call is overdue, or has failed and is being tried again. */
async function awaited(work) {
  const note = (isOverdue) => {
    unanswered[isOverdue ? "add" : "delete"](work);
    const notice = unanswered.size ? "The service is not answering, so this page may be out of date. Retrying…" : "";
    document.getElementById("connection").textContent = notice;
  };
  const timer = setTimeout(note, SILENT_MS, true);
  try {
    return await work(() => note(true));
  } finally {
    clearTimeout(timer);
    note(false);
  }
}

async function call(path, { headers = {}, ...options }) {
  if (token.get()) headers.Authorization = `Bearer ${token.get()}`;
  const reply = await fetch(path, { ...options, headers, cache: "no-store" }).catch(() => {
    throw new ApiError(undefined, "the service is not answering");
  });
  if (reply.ok || reply.status === 304) return reply;
  if (reply.status === 401) dispatchEvent(new Event("unauthorized"));
  const refusal = await reply.json().catch(() => ({}));
  throw new ApiError(reply.status, refusal.detail ?? `the service answered ${reply.status}`);
}

/** The text at `path`, or null if it still has this tag. It tries until the service answers, or the page is left. */
export const read = (path, signal, tag = "") =>
  awaited(async (failed) => {
    for (; ; await pause(POLL_MS)) {
      signal.throwIfAborted();
      try {
        const limit = AbortSignal.any([signal, AbortSignal.timeout(GIVE_UP_MS)]);
        const reply = await call(path, { signal: limit, headers: { "If-None-Match": tag } });
        return { text: reply.status === 304 ? null : await reply.text(), tag: reply.headers.get("ETag") ?? "" };
      } catch (error) {
        if (signal.aborted || !TRY_AGAIN.includes(error.status)) throw error;
        failed();
      }
    }
  });

export const get = async (path, signal) => JSON.parse((await read(path, signal)).text);
export const post = (path, body) => awaited(async () => (await call(path, { method: "POST", body })).json());
export const file = (path) => awaited(async () => (await call(path, {})).blob());

// A seed or an int64 element may have more digits than a number holds.
const exactIntegers = (_, value, context) => (/^-?\d{16,}$/.test(context?.source) ? context.source : value);
const parsed = (text) => JSON.parse(text, /[:,[]-?\d{16}/.test(text) ? exactIntegers : undefined);

/** Shows what is at `path` whenever it changes, until the page is left or `show` returns false. */
export async function watch(path, signal, show, everyMs = POLL_MS) {
  for (let latest; !signal.aborted; await pause(everyMs)) {
    if (latest && document.hidden) continue;
    latest = await read(typeof path === "function" ? path() : path, signal, latest?.tag);
    // A new row must not push away what is being pressed.
    while (document.querySelector("main :is(a, button, summary):active")) await pause(50);
    if (latest.text !== null && !signal.aborted && (await show(parsed(latest.text))) === false) return;
  }
}

/** A query string without its empty values. A list repeats its name. */
export function query(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  const text = new URLSearchParams(pairs.filter(([, value]) => value)).toString();
  return text && `?${text}`;
}
