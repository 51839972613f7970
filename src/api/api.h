#pragma once

// Each API reads its requests into one type, and writes its replies from one.

#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "api/api_error.h"
#include "text/chat/chat_request.h"

namespace deltafin::api {

class Answer;

inline constexpr std::string_view kModelName = "deltafin-kimi-k3";

struct ApiRequest {
  text::ChatRequest chat;
  std::string model;  // Whatever the client calls it.
  bool streams = false;
  bool streams_usage = false;
  std::optional<size_t>
      logprobs;  // If wanted: of how many of the likeliest, beside the drawn token.
  bool wants_opaque_reasoning = false;
  bool hides_reasoning = false;                           // It comes only in opaque form.
  std::vector<std::pair<std::string, std::string>> echo;  // The keys and JSON that a reply repeats.
  // The end user and the salt that it names, if any. Saved prefixes are kept apart by them.
  std::string tenant;
  std::vector<std::pair<std::string, std::string>> headers;  // For the reply, once it is prepared.
};

struct RequestProgress {
  enum class Stage { kQueued, kPrompt, kReply };
  Stage stage = Stage::kQueued;
  double share = 0;  // Of the prompt.
  std::string detail;
};

// Marks reasoning that a client is to treat as opaque, and to send back.
inline constexpr std::string_view kOpaqueReasoningPrefix = "deltafin:";

// Writes an answer as server-sent events, for a ReplyText. The answer must outlive it.
class EventStream {
 public:
  virtual ~EventStream() = default;
  // All that is new since the last call, with the stream's beginning and its end.
  virtual std::string CatchUp() = 0;
  // An event that adds nothing. It is one that clients' watchdogs count, as they do not a comment.
  virtual std::string KeepAlive(const RequestProgress& progress) = 0;
  virtual std::string Fail(const ApiError& error) = 0;
};

struct Api {
  std::string_view path;
  // Throws as ParseChatRequest does.
  ApiRequest (*parse)(const text::JsonField& body);
  std::string (*format)(const Answer& answer);  // Once it has ended. For a ReplyText.
  std::unique_ptr<EventStream> (*stream)(const Answer& answer);
  std::string (*format_error)(const ApiError& error);
};

extern const Api kChatCompletionsApi;
extern const Api kCompletionsApi;
extern const Api kResponsesApi;
extern const Api kMessagesApi;

// Null if there is none at that path.
const Api* FindApi(std::string_view path);

// Reads the fields that all have alike. `foreign_keys` are other APIs' fields, which are left out.
ApiRequest MakeApiRequest(const text::JsonField& body, text::ChatRequest chat,
                          std::initializer_list<const char*> foreign_keys = {});

}  // namespace deltafin::api
