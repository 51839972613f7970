#pragma once

// Replies as run and chat make them: one at a time, with notices and progress on stderr.

#include <functional>
#include <span>

#include "engine/requests.h"

namespace deltafin::cli {

// Mends the chat's history, and calls PrepareRequest.
GenerateRequest PrepareWithNotices(const Preparation& with, text::ChatRequest& chat);

// Calls SubmitReply, and steps the engine until the reply ends. A reply's failure is in the result.
ReplyResult AwaitReply(Engine& engine, const text::Tokenizer* tokenizer,
                       const text::ChatRequest& chat, GenerateRequest request,
                       const std::function<void(const ReplyStep&)>& on_step);

// Shows a reply as it comes: the answer on stdout, each tool call there as a line of its own, and
// the thinking on stderr, dimmed on a terminal.
class ReplyPrinter {
 public:
  ReplyPrinter() = default;
  ReplyPrinter(const ReplyPrinter&) = delete;
  ReplyPrinter& operator=(const ReplyPrinter&) = delete;
  ~ReplyPrinter();

  void Print(std::span<const text::ReplyEvent> events);
  void PrintAnswer(std::string_view text);
  // Ends the last line.
  void Finish();

 private:
  void PrintThinking(std::string_view text);
  void EndThinking();

  bool is_thinking_ = false;
  bool is_mid_line_ = false;
};

}  // namespace deltafin::cli
