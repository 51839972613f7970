#include "cli/terminal/reply_printer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/console.h"
#include "cli/terminal/output.h"
#include "text/chat/history.h"

namespace deltafin::cli {

GenerateRequest PrepareWithNotices(const Preparation& with, text::ChatRequest& chat) {
  text::MendHistory(chat);
  const auto listing = [](std::string_view what) {
    return [what](auto paths) { Notice(fmt::format("{}: {}", what, fmt::join(paths, ", "))); };
  };
  const auto on_unconstrained = [](const Error& cause) {
    Notice(fmt::format("the reply's form is asked for, but not guaranteed: {}", cause.what()));
  };
  return PrepareRequest(with, chat,
                        {listing("not readable, and replaced by a note"),
                         listing("left to the model, and not enforced"), on_unconstrained});
}

ReplyResult AwaitReply(Engine& engine, const text::Tokenizer* tokenizer,
                       const text::ChatRequest& chat, GenerateRequest request,
                       const std::function<void(const ReplyStep&)>& on_step) {
  std::optional<Progress> progress(std::in_place, "Reading the prompt");
  request.on_prefill_progress = [&](double share, std::string_view detail) {
    if (progress) progress->Update(share, detail);
  };
  ReplySink sink;
  sink.on_step = [&](const ReplyStep& step) {
    progress.reset();
    on_step(step);
  };
  ReplyResult result;
  sink.on_end = [&](ReplyResult ended) { result = std::move(ended); };
  SubmitReply(engine, tokenizer, chat, std::move(request), std::move(sink));
  while (engine.unfinished() > 0) engine.Step();
  return result;
}

// Leaves the terminal on a new line for the message of a failure.
ReplyPrinter::~ReplyPrinter() {
  EndThinking();
  if (is_mid_line_) std::fputs("\n", stdout);
  std::fflush(stdout);
  MarkReplyLineOpen(false);
}

void ReplyPrinter::Print(std::span<const text::ReplyEvent> events) {
  for (const text::ReplyEvent& event : events) {
    switch (event.kind) {
      case text::ReplyEvent::Kind::kReasoning:
        PrintThinking(event.text);
        break;
      case text::ReplyEvent::Kind::kReasoningWasContent:
        break;
      case text::ReplyEvent::Kind::kContent:
      case text::ReplyEvent::Kind::kArguments:
        PrintAnswer(event.text);
        break;
      case text::ReplyEvent::Kind::kCallBegun:
        Finish();
        PrintAnswer(event.text + "(");
        break;
      case text::ReplyEvent::Kind::kCallCompleted:
        PrintAnswer(")\n");
        break;
    }
  }
}

void ReplyPrinter::PrintAnswer(std::string_view text) {
  if (text.empty()) return;
  EndThinking();
  PrintResult(text);
  is_mid_line_ = text.back() != '\n';
  MarkReplyLineOpen(is_mid_line_);
}

void ReplyPrinter::Finish() {
  EndThinking();
  if (is_mid_line_) PrintAnswer("\n");
}

void ReplyPrinter::PrintThinking(std::string_view text) {
  const bool dim = isatty(STDERR_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr;
  std::string shown = std::exchange(is_thinking_, true) ? "" : "Thinking: ";
  shown += text;
  if (dim) shown = "\x1b[2m" + shown + "\x1b[0m";
  std::fwrite(shown.data(), 1, shown.size(), stderr);
  MarkReplyLineOpen(!text.ends_with('\n'));
}

void ReplyPrinter::EndThinking() {
  if (!std::exchange(is_thinking_, false)) return;
  std::fputs("\n\n", stderr);
  MarkReplyLineOpen(false);
}

}  // namespace deltafin::cli
