// HTTP client for the /v1 API.

import { getStoredKey, promptForKey } from "./api-key.js";
import { h } from "./dom.js";

const LONG_POLL_SECONDS = 25;
const POLL_INTERVAL_MILLISECONDS = 3000;

class ApiError extends Error {
  constructor(status, problem) {
    super(problem.detail ?? `The server answered with status ${status}.`);
    this.status = status;
    this.problem = problem;
  }
}

export const getRunPath = (id) => `/runs/${encodeURIComponent(id)}`;

export const hasEnded = (status) => ["completed", "failed", "cancelled"].includes(status.status);

async function sendRequest(path, options = {}) {
  const key = getStoredKey();
  const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(`/v1${path}`, { ...options, headers, cache: "no-store" }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  });
  if (response.status === 401) {
    const hasNewKey = key !== getStoredKey() || (await promptForKey());
    if (!hasNewKey) throw new ApiError(401, { detail: "This server needs an API key." });
    return sendRequest(path, options);
  }
  if (response.status >= 400) throw new ApiError(response.status, await response.json().catch(() => ({})));
  return response;
}

export const fetchJson = async (path, signal) => (await sendRequest(path, { signal })).json();

export const deleteResource = (path) => sendRequest(path, { method: "DELETE" });

/** Resolves to the response's JSON, or null for a 204. `body` is a Blob of JSON or a value to serialize. */
export async function postRequest(path, body) {
  const response = await sendRequest(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: body instanceof Blob ? body : JSON.stringify(body),
  });
  return response.status === 204 ? null : response.json();
}

/** Resolves to `{added, rejected}` for each of `files`. Calls `onprogress` with each progress event. */
export async function uploadFiles(collection, files, onprogress) {
  const body = new FormData();
  for (const file of files) body.append("files", file);
  const headers = { Accept: "application/x-ndjson" };
  const response = await sendRequest(`/collections/${collection}/files`, { method: "POST", headers, body });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const results = [];
  let partialLine = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (partialLine + chunk.value).split("\n");
    partialLine = lines.pop();
    for (const event of lines.map((line) => JSON.parse(line))) {
      if (event.type === "progress") onprogress(event);
      else if (event.type === "file") results.push(event);
      else if (event.type === "error" && event.error.code !== "nothing_added")
        throw new ApiError(event.error.status, event.error);
    }
  }
  if (results.length < files.length) throw new Error("The connection closed before the upload ended.");
  return results;
}

/** Saves the response as `filename`. Uses fetch, because a link cannot send the Authorization header. */
export async function downloadFile(path, filename) {
  const href = URL.createObjectURL(await (await sendRequest(path)).blob());
  h("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Waits `milliseconds`, and then until the tab is visible. Throws if `signal` was aborted. */
export async function waitForNextPoll(signal, milliseconds = POLL_INTERVAL_MILLISECONDS) {
  await new Promise((resolve) => setTimeout(resolve, milliseconds));
  // Browsers allow six connections per host, so hidden tabs must not occupy them with long polls.
  if (document.hidden)
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  signal.throwIfAborted();
}

/** Yields each new status of run `id` until it ends, and null after a network error or a 5xx response. */
export async function* pollStatus(id, signal) {
  let etag = null;
  let status = null;
  while (true) {
    try {
      const conditionalHeaders = etag && { "If-None-Match": etag };
      const response = await sendRequest(
        `${getRunPath(id)}?wait=${conditionalHeaders ? LONG_POLL_SECONDS : 0}`,
        {
          signal,
          headers: conditionalHeaders,
        },
      );
      if (response.status !== 304) {
        etag = response.headers.get("ETag");
        status = await response.json();
        yield status;
        if (hasEnded(status)) return;
      }
      // The server does not long-poll a run that awaits input, so use the full interval.
      await (status.status === "awaiting_input" ? waitForNextPoll(signal) : waitForNextPoll(signal, 100));
    } catch (error) {
      if (signal.aborted || error.status < 500) throw error;
      etag = null;
      yield null;
      await waitForNextPoll(signal);
    }
  }
}
