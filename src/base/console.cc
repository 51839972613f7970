#include "base/console.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <mutex>

#include "base/sizes.h"

namespace deltafin {
namespace {

std::mutex console_mutex;
bool progress_line_is_open = false;
std::atomic<bool> reply_line_is_open = false;

bool AreBothStreamsOneFile() {
  struct stat out = {};
  struct stat error = {};
  return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &error) == 0 &&
         out.st_dev == error.st_dev && out.st_ino == error.st_ino;
}

// Replaces the progress line, if one is showing.
void Print(std::string_view text, bool leave_open) {
  const std::scoped_lock lock(console_mutex);
  if (progress_line_is_open) std::fputs("\r\x1b[K", stderr);
  std::fwrite(text.data(), 1, text.size(), stderr);
  progress_line_is_open = leave_open;
}

}  // namespace

void Notice(std::string_view message) {
  const bool interrupts = reply_line_is_open.exchange(false) && AreBothStreamsOneFile();
  Print(fmt::format("{}deltafin: {}\n", interrupts ? "\n" : "", message), false);
}

void MarkReplyLineOpen(bool is_open) { reply_line_is_open = is_open; }

Progress::~Progress() { Print("", false); }

void Progress::Update(double share_done, std::string_view detail) {
  const double elapsed_s = elapsed_.seconds();
  if (elapsed_s < next_line_s_) return;
  const bool terminal = isatty(STDERR_FILENO) != 0;
  next_line_s_ = elapsed_s + (terminal ? 0.1 : std::clamp(elapsed_s / 10, 10.0, 60.0));
  Print(DescribeProgress(task_, share_done, detail, elapsed_s) + (terminal ? "" : "\n"), terminal);
}

std::string DescribeProgress(std::string_view task, double share_done, std::string_view detail,
                             double elapsed_s) {
  std::string line = fmt::format("{}: {}%, {}", task, static_cast<int>(share_done * 100), detail);
  if (share_done > 0) {
    line += fmt::format(", {} left", FormatDuration(elapsed_s * (1 - share_done) / share_done));
  }
  return line;
}

}  // namespace deltafin
