#pragma once

#include <string>
#include <string_view>

#include "api/answer.h"

namespace deltafin::api {

// The only choice of a Responses or Messages answer.
inline const Choice& ChoiceOf(const Answer& answer) { return answer.choices().front(); }

// Streams one choice as Responses and Messages do: each part is opened, filled and closed.
class PartStream : public EventStream {
 public:
  explicit PartStream(const Answer& answer) : answer_(answer) {}

  std::string CatchUp() final;

 protected:
  const Answer& answer() const { return answer_; }
  const ReplyPart& Part(size_t index) const { return ChoiceOf(answer_).parts[index]; }
  // How many parts have been opened. All but the last of them have been closed.
  size_t opened_parts() const { return opened_parts_; }

 private:
  virtual std::string Begin() = 0;
  virtual std::string Open(size_t part) = 0;
  virtual std::string Add(size_t part, std::string_view text) = 0;
  virtual std::string Close(size_t part) = 0;
  virtual std::string End() = 0;

  const Answer& answer_;
  bool has_begun_ = false;
  size_t opened_parts_ = 0;
  size_t sent_bytes_ = 0;  // How much of the open part's text has been sent.
};

}  // namespace deltafin::api
