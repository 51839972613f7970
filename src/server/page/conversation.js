// The chat's turns, and the request that adds to them. It knows nothing of how they are shown.
//
// A turn has a `role` and `content`. A question may have `images`. A reply has `reasoning`, and
// gains `progress` while it runs, `usage`, its times in seconds since it was asked for (`firstS`,
// `answerS`, `lastS`), and an `end`: the server's finish reason, "stopped", "interrupted", or
// "error" with the message in `error` and any HTTP status in `errorStatus`.

import { streamChat } from "./api.js";
import { loadImages, saveImages } from "./image_store.js";
import { ChatImage } from "./images.js";
import { load, save, watch } from "./storage.js";

const SAVE_PERIOD_MS = 2000;

const isRefusal = (status) => status === 400 || status === 413;
const imagesOf = (turns) => turns.flatMap((turn) => turn.images ?? []);

const isImage = (image) => typeof image?.id === "string" && typeof image.name === "string";
const isTurn = (turn) => typeof turn?.content === "string" && imagesOf([turn]).every(isImage) &&
  (turn.role === "user" || (turn.role === "assistant" && typeof turn.reasoning === "string"));

function loadTurns() {
  const turns = load("chat");
  if (!Array.isArray(turns) || !turns.every(isTurn)) return [];
  for (const turn of turns) {
    if (turn.role === "assistant") turn.end ??= "interrupted";
    turn.images &&= imagesOf([turn]).map((image) => new ChatImage(image));
  }
  return turns;
}

function questionContent(text, images = []) {
  const parts = images.flatMap(({ url }) => (url ? { type: "image_url", image_url: { url } } : []));
  if (parts.length === 0) return text;
  return text.trim() ? [...parts, { type: "text", text }] : parts;
}

// The server knows an image only by its number among all those of the request.
function withFileName(message, turns) {
  const sent = imagesOf(turns).filter(({ url }) => url);
  return message.replace(/^`messages\S+`: /, "").replace(/\bimage (\d+)/, (words, number) =>
    (sent[number - 1] ? `${words} (${sent[number - 1].name})` : words));
}

function requestFields(turns, { system, effort, temperature, maxTokens }) {
  const messages = system.trim() ? [{ role: "system", content: system }] : [];
  // Replies go back unchanged, thinking included, or the server's saved prefix would not match.
  for (const { role, content, images, reasoning, errorStatus } of turns) {
    if (role === "user") messages.push({ role, content: questionContent(content, images) });
    // A question that was refused, as too long say, would have every later one refused too.
    else if (isRefusal(errorStatus)) messages.pop();
    else if (content || reasoning) messages.push({ role, content, reasoning_content: reasoning });
  }
  return {
    messages,
    reasoning_effort: effort,
    ...(temperature && { temperature: Number(temperature) }),
    ...(maxTokens && { max_tokens: Number(maxTokens) }),
  };
}

function addChunk(reply, chunk, elapsedS) {
  const { content, reasoning_content: reasoning } = chunk.choices?.[0]?.delta ?? {};
  if (content || reasoning) {
    reply.reasoning += reasoning ?? "";
    reply.content += content ?? "";
    reply.firstS ??= elapsedS;
    if (content) reply.answerS ??= elapsedS;
    reply.lastS = elapsedS;
  }
  if (chunk.progress) reply.progress = { ...chunk.progress, elapsedS };
  if (chunk.usage) reply.usage = chunk.usage;
}

// Dispatches "change" whenever the turns do, and "end" when a reply is over. If the server refuses
// questions with images, they leave the chat, and "refusal" has those `questions` and the `reason`.
export class Conversation extends EventTarget {
  turns = loadTurns();
  cleared = []; // The turns that `clear` last removed.
  #turnsSaved = true;
  #imagesSaved = true;
  #imageLoad = null;
  #settings;
  #request = null;

  constructor(settings) {
    super();
    this.#settings = settings;
    addEventListener("pagehide", () => this.running && save("chat", this.turns));
    // Tabs share one chat. Without this, a stale tab would overwrite what another has added.
    watch("chat", () => {
      if (this.running) return;
      const stored = loadTurns();
      const same = (turn, index) => JSON.stringify(turn) === JSON.stringify(this.turns[index]);
      this.turns = stored.map((turn, index) => (same(turn, index) ? this.turns[index] : turn));
      this.#loadImages();
      this.dispatchEvent(new Event("change"));
    });
    // Another tab stores its images after its turns, so the first look for them may come too early.
    watch("images", () => this.#loadImages());
    this.#loadImages();
  }

  // False while the browser refuses to store the chat.
  get saved() {
    return this.#turnsSaved && this.#imagesSaved;
  }

  get loadingImages() {
    return this.#imageLoad !== null;
  }

  get running() {
    return this.#request !== null;
  }

  send({ content, images }) {
    this.turns.push({ role: "user", content, ...(images?.length && { images }) });
    this.#reply();
  }

  // Replaces the last question's text with `content`, and asks again.
  edit(content) {
    const [{ images }] = this.turns.splice(this.turns.findLastIndex(({ role }) => role === "user"));
    this.send({ content, images });
  }

  retry() {
    this.turns.pop();
    this.#reply();
  }

  stop() {
    if (this.running) this.#end("stopped");
  }

  clear() {
    this.stop();
    if (this.turns.length) this.cleared = this.turns;
    this.turns = [];
    this.#commit();
  }

  restore() {
    [this.turns, this.cleared] = [this.cleared, []];
    this.#commit();
  }

  async #loadImages() {
    const loading = (this.#imageLoad = loadImages(imagesOf(this.turns)));
    await loading;
    if (this.#imageLoad === loading) this.#imageLoad = null;
    this.dispatchEvent(new Event("change"));
  }

  #commit() {
    this.#turnsSaved = save("chat", this.turns);
    // If saving the turns failed, those that were stored before still need their own images.
    if (this.#turnsSaved) {
      const images = imagesOf(this.turns);
      saveImages(images).then((saved) => {
        this.#imagesSaved = saved;
        if (saved) save("images", images.map(({ id }) => id)); // Only to tell other tabs.
      });
    }
    this.dispatchEvent(new Event("change"));
  }

  // Only a reply shows that the server takes an image, so any since the last one may be at fault,
  // as after an early Stop. Left in the chat, it would have every later question refused.
  #fail(error) {
    const answered = this.turns.findLastIndex(({ role, content, reasoning }) =>
      role === "assistant" && (content || reasoning));
    const suspect = this.turns.findIndex((turn, index) => index > answered && turn.images);
    if (!isRefusal(error.status) || suspect < 0) return this.#end("error", error);
    this.#request.abort();
    this.#request = null;
    const reason = withFileName(error.message, this.turns);
    const questions = this.turns.splice(suspect).filter(({ role }) => role === "user");
    this.#commit();
    this.dispatchEvent(new CustomEvent("refusal", { detail: { questions, reason } }));
  }

  #end(how, error) {
    this.#request.abort();
    this.#request = null;
    Object.assign(this.turns.at(-1), {
      end: how, error: error?.message, errorStatus: error?.status, progress: undefined,
    });
    this.#commit();
    this.dispatchEvent(new Event("end"));
  }

  async #reply() {
    const reply = { role: "assistant", content: "", reasoning: "" };
    this.turns.push(reply);
    this.#request = new AbortController();
    const { signal } = this.#request;
    this.#commit();

    const startMs = performance.now();
    let savedMs = startMs;
    let finishReason = "stop";
    try {
      await this.#imageLoad;
      const fields = requestFields(this.turns, this.#settings);
      for await (const chunk of streamChat(fields, signal)) {
        if (signal.aborted) return;
        const nowMs = performance.now();
        addChunk(reply, chunk, (nowMs - startMs) / 1000);
        finishReason = chunk.choices?.[0]?.finish_reason ?? finishReason;
        if (nowMs - savedMs < SAVE_PERIOD_MS) {
          this.dispatchEvent(new Event("change"));
        } else {
          savedMs = nowMs;
          this.#commit();
        }
      }
      if (!signal.aborted) this.#end(finishReason);
    } catch (error) {
      if (!signal.aborted) this.#fail(error);
    }
  }
}
