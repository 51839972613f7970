// Calls the server's status and chat completions endpoints.

import { load, save } from "./storage.js";

const STATUS_TIMEOUT_MS = 8000;

// `status` is the HTTP status of a refusal, or the one that it stands for in a stream. It is 0 for
// any other failure.
export class ApiError extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

let key = load("key", "sessionStorage") ?? "";

export const hasKey = () => key !== "";

export function setKey(value) {
  key = value;
  save("key", key, "sessionStorage");
}

async function request(url, options) {
  const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(url, { ...options, headers, cache: "no-store" }).catch(() => {
    throw new ApiError("The server cannot be reached.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  const message = body?.error?.message ?? `The server answered with status ${response.status}.`;
  throw new ApiError(message, response.status);
}

export async function fetchStatus() {
  const response = await request("status", { signal: AbortSignal.timeout(STATUS_TIMEOUT_MS) });
  return response.json();
}

// Yields the payload of each `data:` line, until the stream ends or breaks.
async function* dataLines(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) yield line.slice(5).trim();
  }
}

// The server refuses a bad image only in the last message, and leaves out any earlier one.
// If that question has had no answer either, the user can still mend it, and must be told.
function refuseUnansweredImage(messages, leftOut) {
  const answered = messages.findLastIndex(({ role }) => role === "assistant");
  const paths = messages.flatMap(({ content }, turn) =>
    (Array.isArray(content) ? content : []).flatMap(({ type }, part) =>
      (type === "image_url" ? { turn, path: `messages[${turn}].content[${part}]` } : [])));
  const index = paths.findIndex(({ turn, path }) => turn > answered && leftOut.includes(path));
  if (index >= 0) throw new ApiError(`image ${index + 1} cannot be read; remove it`, 400);
}

// Yields the chunks of a reply, and throws unless it is complete. Aborting `signal` stops the work.
export async function* streamChat(fields, signal) {
  const response = await request("v1/chat/completions", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ ...fields, stream: true, stream_options: { include_usage: true } }),
    signal,
  });
  try {
    refuseUnansweredImage(fields.messages, response.headers.get("Deltafin-Left-Out") ?? "");
  } catch (error) {
    response.body.cancel();
    throw error;
  }
  for await (const data of dataLines(response.body)) {
    if (data === "[DONE]") return;
    const chunk = JSON.parse(data);
    if (chunk.error) {
      // A damaged image is found only after the 200.
      const { message, type } = chunk.error;
      throw new ApiError(message, type === "invalid_request_error" ? 400 : 0);
    }
    yield chunk;
  }
  throw new ApiError("The connection was lost before the reply ended.");
}
