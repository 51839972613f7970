#pragma once

#include <span>

#include "text/reply/reply.h"

namespace deltafin::cli {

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
