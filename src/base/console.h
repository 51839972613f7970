#pragma once

// Notes and progress, on stderr.

#include <string>
#include <string_view>

#include "base/stopwatch.h"

namespace deltafin {

// Prints a line, clear of any progress line. Any thread may call it.
void Notice(std::string_view message);

// Whether a reply has left its line unfinished. A notice among it then starts a line of its own.
void MarkReplyLineOpen(bool is_open);

// Shows how far a job is, and the time left. A job that ends within a second shows nothing. On a
// terminal one line is redrawn; a log gets a line every ten seconds, and later every minute.
class Progress {
 public:
  explicit Progress(std::string job) : job_(std::move(job)) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  bool IsDue() const { return elapsed_.seconds() >= next_line_s_; }
  void Update(double share_done, std::string_view detail);

 private:
  std::string job_;
  Stopwatch elapsed_;
  double next_line_s_ = 1;
};

// Such as "Reading the prompt: 25%, layer 24 of 93, 45 s left".
std::string DescribeProgress(std::string_view job, double share_done, std::string_view detail,
                             double elapsed_s);

}  // namespace deltafin
