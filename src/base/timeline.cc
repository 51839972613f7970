#include "base/timeline.h"

#include <fmt/format.h>

#include <atomic>
#include <cmath>
#include <exception>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/stopwatch.h"

namespace deltafin {
namespace {

struct Recording {
  std::function<void(std::string_view)> write;
  std::map<std::pair<std::thread::id, std::string>, size_t> rows;
  std::exception_ptr failure;

  void Write(std::string_view text) {
    try {
      if (!failure) write(text);
    } catch (...) {
      failure = std::current_exception();
    }
  }

  size_t RowOf(std::string_view track) {
    const auto [entry, is_new] =
        rows.try_emplace({std::this_thread::get_id(), std::string(track)}, rows.size() + 1);
    if (is_new) {
      Write(fmt::format(R"(,{}{{"ph":"M","name":"thread_name","pid":1,"tid":{},)"
                        R"("args":{{"name":"{}"}}}})",
                        '\n', entry->second, track));
    }
    return entry->second;
  }
};

std::mutex recording_mutex;
std::optional<Recording> recording;
std::atomic<bool> is_recording = false;  // Lets threads skip the lock when there is no Timeline.

std::exception_ptr StopRecording() {
  const std::scoped_lock lock(recording_mutex);
  is_recording = false;
  if (!recording) return nullptr;
  recording->Write("\n]\n");
  std::exception_ptr failure = recording->failure;
  recording.reset();
  return failure;
}

}  // namespace

Timeline::Timeline(std::function<void(std::string_view)> write) {
  const std::scoped_lock lock(recording_mutex);
  DELTAFIN_ASSERT(!recording);
  recording.emplace(Recording{std::move(write)})
      .Write(R"([{"ph":"M","name":"process_name","pid":1,"args":{"name":"deltafin"}})");
  is_recording = true;
}

Timeline::~Timeline() { StopRecording(); }

void Timeline::Finish() {
  if (const std::exception_ptr failure = StopRecording()) std::rethrow_exception(failure);
}

double TimelineSeconds() {
  static const Stopwatch clock;
  return clock.seconds();
}

void AddSpan(std::string_view track, std::string_view name, std::optional<size_t> number,
             double begun_s, double ended_s) {
  if (!is_recording) return;
  // Whole microseconds, or spans that touch would overlap, and Perfetto would drop them.
  const long long begun_us = std::llround(begun_s * 1e6);
  const long long ended_us = std::llround(ended_s * 1e6);
  if (begun_us == ended_us) return;
  const std::string label = number ? fmt::format("{} {}", name, *number) : std::string(name);
  const std::scoped_lock lock(recording_mutex);
  if (!recording) return;
  recording->Write(fmt::format(R"(,{}{{"ph":"X","name":"{}","pid":1,"tid":{},"ts":{},"dur":{}}})",
                               '\n', label, recording->RowOf(track), begun_us,
                               ended_us - begun_us));
}

}  // namespace deltafin
