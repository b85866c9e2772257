// Calls to the service, with the token if it needs one.

const POLL_MS = 1000;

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

export async function call(path, { headers = {}, ...options } = {}) {
  if (token.get()) headers.Authorization = `Bearer ${token.get()}`;
  const reply = await fetch(path, { ...options, headers, cache: "no-store" });
  if (reply.ok || reply.status === 304) return reply;
  if (reply.status === 401) dispatchEvent(new Event("unauthorized"));
  const refusal = await reply.json().catch(() => ({}));
  throw new ApiError(reply.status, refusal.detail ?? `the service answered ${reply.status}`);
}

export const get = async (path, signal) => (await call(path, { signal })).json();

export const post = async (path, body) => (await call(path, { method: "POST", body })).json();

/** Shows what is at `path` whenever it changes, until the page is left or `show` returns false. */
export async function watch(path, signal, show, reviver) {
  const notice = document.getElementById("connection");
  let tag = "";
  for (let first = true; !signal.aborted; first = false) {
    try {
      if (first || !document.hidden) {
        const reply = await call(typeof path === "function" ? path() : path, {
          signal,
          headers: { "If-None-Match": tag },
        });
        notice.textContent = "";
        if (reply.status !== 304 && (await show(JSON.parse(await reply.text(), reviver))) === false) return;
        tag = reply.headers.get("ETag") ?? "";
      }
    } catch (error) {
      if (first || signal.aborted || error.status < 500) throw error;
      notice.textContent = "The service is not answering. Retrying…";
    }
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

/** A query string without its empty values. A list repeats its name. */
export function query(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  const text = new URLSearchParams(pairs.filter(([, value]) => value)).toString();
  return text && `?${text}`;
}
