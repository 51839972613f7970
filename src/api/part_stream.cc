#include "api/part_stream.h"

#include <utility>

namespace deltafin::api {

std::string PartStream::CatchUp() {
  const std::vector<ReplyPart>& parts = ChoiceOf(answer_).parts;
  std::string events = std::exchange(has_begun_, true) ? std::string() : Begin();
  while (true) {
    if (opened_parts_ > 0) {
      const size_t open = opened_parts_ - 1;
      const std::string_view text = parts[open].text;
      if (text.size() > sent_bytes_) events += Add(open, text.substr(sent_bytes_));
      sent_bytes_ = text.size();
      if (opened_parts_ < parts.size() || answer_.has_ended()) events += Close(open);
    }
    if (opened_parts_ == parts.size()) break;
    events += Open(opened_parts_++);
    sent_bytes_ = 0;
  }
  if (answer_.has_ended()) events += End();
  return events;
}

}  // namespace deltafin::api
