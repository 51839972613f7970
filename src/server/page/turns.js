// How one question or one reply is shown. A view's `update` may be called as often as is wanted.

import {
  button, copyButton, element, fill, fitHeight, patch, setText, submitOnEnter,
} from "./dom.js";
import { count, duration, figure, percent, tokens } from "./format.js";
import { renderMarkdown } from "./markdown.js";
import { picture } from "./pictures.js";

const NO_BREAK_SPACE = "\u00a0";
const STAGES = { queued: "Waiting in the queue", prompt: "Reading the prompt", reply: "Writing" };
const ENDINGS = {
  length: "Cut off at the token limit.",
  stopped: "Stopped.",
  interrupted: "This reply is unfinished.",
};

export const endingOf = (reply) => reply.error ?? ENDINGS[reply.end] ?? "";

const heading = (text) => element("h2", { className: "unseen" }, text);

export class QuestionView {
  constructor(turn, onEdit) {
    this.turn = turn;
    this.onEdit = onEdit;
    this.images = turn.images ?? [];
    this.pictures = element("div", { className: "pictures", hidden: this.images.length === 0 });
    this.text = element("div", { className: "text", dir: "auto" }, turn.content);
    this.text.hidden = !turn.content.trim();
    this.editButton = button("Edit", () => this.openEditor(), "quiet edit");
    this.words = element("div", { className: "words" }, this.editButton, this.text);
    this.node = element("article", { className: "question" },
      heading("You"), this.pictures, this.words);
  }

  update({ changeable, loadingImages }) {
    if (!changeable) this.closeEditor();
    this.editButton.hidden = !changeable;
    const found = this.images.filter(({ url }) => url).length;
    // An image that is still on its way from the store must not be shown as lost.
    if (found === this.found || (loadingImages && found < this.images.length)) return;
    this.found = found;
    this.pictures.replaceChildren(...this.images.map(picture));
  }

  openEditor() {
    const area = element("textarea", { value: this.turn.content, rows: 1, dir: "auto" });
    area.setAttribute("aria-label", "Edited message");
    const cancel = () => {
      this.closeEditor();
      this.editButton.focus();
    };
    this.editor = element("form", { className: "editor" }, area,
      element("div", { className: "buttons" },
        button("Cancel", cancel), element("button", { className: "primary" }, "Send")));
    this.editor.onsubmit = (event) => {
      event.preventDefault();
      if (area.value.trim() || this.found) this.onEdit(area.value);
    };
    area.onkeydown = (event) => {
      if (event.key === "Escape" && !event.isComposing) cancel();
    };
    area.oninput = () => fitHeight(area);
    submitOnEnter(area);
    this.words.hidden = true;
    this.node.append(this.editor);
    fitHeight(area);
    area.focus();
  }

  closeEditor() {
    this.editor?.remove();
    this.editor = null;
    this.words.hidden = false;
  }
}

function statistics({ usage, firstS, lastS }) {
  if (!usage) return "";
  const parts = [tokens(usage.completion_tokens)];
  // Over a shorter span, the rate would be that of the network's buffers.
  if (lastS - firstS > 0.1) {
    parts.push(`${figure((usage.completion_tokens - 1) / (lastS - firstS))} tok/s`);
  }
  if (firstS !== undefined) parts.push(`first after ${duration(firstS)}`);
  const cached = usage.prompt_tokens_details?.cached_tokens;
  parts.push(`prompt of ${count(usage.prompt_tokens)}${cached ? `, ${count(cached)} cached` : ""}`);
  return parts.map((part) => part.replaceAll(" ", NO_BREAK_SPACE)).join(" · ");
}

// While the vision encoder runs, `share` stays at 0 and `detail` has the image's progress.
function describeProgress({ stage, share, detail }) {
  const [, image, imagePercent] = detail?.match(/^(image \d+), (\d+)%$/) ?? [];
  if (image) return { label: `Looking at ${image}`, share: imagePercent / 100 };
  return { label: STAGES[stage] ?? "Starting", share, detail };
}

class ProgressView {
  constructor() {
    this.label = element("span");
    this.numbers = element("span");
    this.done = element("span");
    this.bar = element("div", { className: "bar" }, this.done);
    this.bar.setAttribute("role", "progressbar");
    this.node = element("div", { className: "progress" },
      element("div", { className: "row" }, this.label, this.numbers), this.bar);
  }

  update(progress = {}) {
    const { stage, elapsedS } = progress;
    const { label, share, detail } = describeProgress(progress);
    const known = stage === "prompt" && share >= 0;
    setText(this.label, detail ? `${label}: ${detail}` : label);
    const numbers = [known && percent(share), elapsedS && duration(elapsedS)];
    setText(this.numbers, numbers.filter(Boolean).join(" · "));
    fill(this.done, known ? share : 0);
    this.bar.setAttribute("aria-label", label);
    if (known) this.bar.setAttribute("aria-valuenow", Math.round(100 * share));
    else this.bar.removeAttribute("aria-valuenow");
  }
}

export class ReplyView {
  constructor(turn, onRetry) {
    this.turn = turn;
    this.progress = new ProgressView();
    this.summary = element("summary", { onclick: () => (this.foldChosen = true) });
    this.thought = element("div", { className: "thought", dir: "auto" });
    this.thinking = element("details", { open: !turn.end }, this.summary, this.thought);
    this.answer = element("div", { className: "markdown", dir: "auto" });
    this.ending = element("p", { className: "ending" });
    this.copy = copyButton(() => turn.content);
    this.retry = button("Retry", onRetry, "quiet retry");
    this.statistics = element("span", { className: "statistics" });
    this.footer = element("footer", {}, this.copy, this.retry, this.statistics);
    this.node = element("article", { className: "reply" }, heading("Deltafin"),
      this.progress.node, this.thinking, this.answer, this.ending, this.footer);
  }

  // `following` says that the reader is at the end, and so is not in the middle of the thinking.
  update({ changeable, following }) {
    this.retry.hidden = !changeable;
    if (this.finished) return;
    const { content, reasoning, end, progress, firstS, answerS } = this.turn;
    this.finished = Boolean(end);
    this.node.setAttribute("aria-busy", !end);

    this.progress.node.hidden = Boolean(end || content || reasoning);
    if (!this.progress.node.hidden) this.progress.update(progress);

    this.thinking.hidden = !reasoning.trim();
    setText(this.thought, reasoning.trim());
    setText(this.summary, content ? `Thought for ${duration(answerS - firstS)}` : "Thinking");
    if (content && !this.shown && following && !this.foldChosen) this.thinking.open = false;

    if (content !== this.shown) patch(this.answer, renderMarkdown(content));
    this.shown = content;

    setText(this.ending, endingOf(this.turn));
    this.ending.hidden = !endingOf(this.turn);
    this.ending.classList.toggle("failed", end === "error");
    this.footer.hidden = !end;
    this.copy.hidden = !content;
    setText(this.statistics, statistics(this.turn));
  }
}
