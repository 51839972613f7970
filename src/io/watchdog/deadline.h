#pragma once

// How long a drive may take to answer, and calls that are given up after that.

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

namespace deltafin::io {

// A timeout, counted in ticks, each of which is one wait by the watching thread. So however long
// the machine sleeps or the process is suspended, that is one tick, and no drive is marked as hung.
struct Deadline {
  explicit Deadline(double limit_s);
  // 15 s, or $DELTAFIN_DRIVE_TIMEOUT. Throws kUsage.
  static const Deadline& OfDrives();

  // Such as "15 s".
  std::string ToString() const;

  double seconds;
  std::chrono::duration<double> tick;
  size_t ticks;
};

// Whether a drive's folder has missed a deadline, and has not answered since.
bool IsHung(const std::filesystem::path& folder);
void MarkHung(const std::filesystem::path& folder, bool is_hung);

// Throws kIo for a file in a hung folder or one level below it, where a store's files are. Never
// throws on a watched thread.
void RequireNotHung(const std::filesystem::path& file);

// Declares that another thread enforces the calling thread's deadlines, so its calls run directly.
void MarkThreadAsWatched();
bool IsThreadWatched();

// CallWithDeadline, for a call without a result. False if it was given up.
bool RunWithDeadline(const std::filesystem::path& folder, std::function<void()> call,
                     const Deadline& deadline = Deadline::OfDrives());

// Runs a call that uses the drive at `folder` on another thread, and gives its result or throws its
// exception. Gives nothing, with a notice, if it misses the deadline, and then nothing at once
// while the folder is hung. The call may go on after that, so it must own all that it uses, and
// must change nothing on the drive.
template <typename Call>
std::optional<std::invoke_result_t<Call>> CallWithDeadline(
    const std::filesystem::path& folder, Call call,
    const Deadline& deadline = Deadline::OfDrives()) {
  const auto result = std::make_shared<std::optional<std::invoke_result_t<Call>>>();
  const auto keep_result = [result, call = std::move(call)] { result->emplace(call()); };
  if (!RunWithDeadline(folder, keep_result, deadline)) return std::nullopt;
  return std::move(*result);
}

}  // namespace deltafin::io
