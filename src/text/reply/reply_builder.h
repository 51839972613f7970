#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/reply/reply.h"
#include "text/reply/stop_strings.h"

namespace deltafin::text {

// Turns a reply's tags and text, in any order, into events and the reply that they add up to.
class ReplyBuilder {
 public:
  // The innermost element that is open.
  enum class Place {
    kBetweenChannels,
    kThink,
    kResponse,
    kTools,
    kCall,
    kStringArgument,
    kOtherArgument,
    kJsonBody,
    kCallAfterJsonBody,
    kEnded,
  };

  ReplyBuilder(Place start, std::span<const std::string> stops, std::string call_id_prefix);

  // `tag` is the text between a tag's markers. Unknown tags are ignored.
  void Open(std::string_view tag);
  void Close(std::string_view tag);
  void Text(std::string_view text);
  // Closes all that is open. Whatever follows is ignored.
  void End();
  // Releases text that was held back, but closes nothing.
  void Flush();

  // Returns the events since the last call.
  std::vector<ReplyEvent> TakeEvents();

  Place place() const { return place_; }
  const Reply& reply() const { return reply_; }
  const std::string& stop_string() const { return stops_.matched(); }
  FinishReason finish_reason() const;

 private:
  bool InArgument() const;
  bool InCall() const;

  void MoveTo(Place place);
  void TakeThinkingForAnswer();
  void BeginCall(std::string_view tag);
  void BeginArgument(std::string_view tag);
  void BeginJsonBody();
  void EndArgument();
  void EndCall();
  void Content(std::string_view text);
  void Emit(ReplyEvent::Kind kind, std::string text);

  Place place_;
  bool has_left_thinking_;
  StopStrings stops_;
  std::string call_id_prefix_;
  std::string held_;  // A value that is not a string, or blank text between channels.
  bool completed_a_call_ = false;
  std::vector<ReplyEvent> events_;
  Reply reply_;
};

}  // namespace deltafin::text
