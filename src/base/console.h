#pragma once

// Notes and progress, on stderr.

#include <string>
#include <string_view>

#include "base/stopwatch.h"

namespace deltafin {

// Prints a line, clear of any progress line. Any thread may call it.
void Notice(std::string_view message);

// Records whether a streamed reply is in mid-line, so that a notice starts a line of its own.
void MarkReplyLineOpen(bool is_open);

// Shows how far a task is, and the time left. A task that ends within a second shows nothing. On a
// terminal one line is redrawn; a log gets a line every ten seconds, and later every minute.
class Progress {
 public:
  explicit Progress(std::string task) : task_(std::move(task)) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  bool IsDue() const { return elapsed_.seconds() >= next_line_s_; }
  void Update(double share_done, std::string_view detail);

 private:
  std::string task_;
  Stopwatch elapsed_;
  double next_line_s_ = 1;
};

// Formats a progress line, such as "Reading the prompt: 25%, layer 24 of 93, 45 s left".
std::string DescribeProgress(std::string_view task, double share_done, std::string_view detail,
                             double elapsed_s);

}  // namespace deltafin
