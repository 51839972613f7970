#pragma once

// What each thread did and when, in the Trace Event format that Perfetto opens.

#include <cstddef>
#include <functional>
#include <optional>
#include <string_view>

namespace deltafin {

// Records the spans of all threads while it lives. There is at most one at a time. Events are
// passed on as they come, so memory stays flat, and a text that is cut short still opens.
class Timeline {
 public:
  explicit Timeline(std::function<void(std::string_view text)> write);
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;
  ~Timeline();

  // Ends the trace. Rethrows what `write` threw, on whichever thread that was.
  void Finish();
};

// The clock of all spans.
double TimelineSeconds();

// Records a span if a Timeline exists. Each thread gets a row of its own for each track. Neither
// `track` nor `name` may need escaping in JSON.
void AddSpan(std::string_view track, std::string_view name, std::optional<size_t> number,
             double begun_s, double ended_s);

// Records its own scope as a span. `track` and `name` must outlive it.
class Span {
 public:
  Span(std::string_view track, std::string_view name, std::optional<size_t> number = {})
      : track_(track), name_(name), number_(number) {}
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;
  ~Span() { AddSpan(track_, name_, number_, begun_s_, TimelineSeconds()); }

 private:
  std::string_view track_;
  std::string_view name_;
  std::optional<size_t> number_;
  double begun_s_ = TimelineSeconds();
};

}  // namespace deltafin
