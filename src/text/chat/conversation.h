#pragma once

#include <span>
#include <string>
#include <vector>

#include "text/chat/chat_request.h"
#include "text/reply/reply.h"

namespace deltafin::text {

// A chat that can be saved, as a chat-completions body. Fields that it does not use are kept.
class Conversation {
 public:
  Conversation();
  // Throws as ParseChatRequest does. A blank text is an empty conversation.
  static Conversation Parse(std::string_view text);
  // Formats the JSON with a line for each field and each message, for people to read and edit.
  std::string Format() const;

  void SetSystem(const std::string& text);
  void SetEffort(ReasoningEffort effort);
  void AddUserMessage(const std::string& text, std::span<const std::string> image_urls);
  void AddReply(const Reply& reply);

  // Both Drop functions return false, and change nothing, if the user has said nothing yet.
  bool DropAfterLastUserMessage();
  bool DropLastTurn();

  // An empty conversation gives a request without messages, which cannot be generated from.
  ChatRequest ToRequest() const;

 private:
  std::vector<JsonValue>& messages();

  JsonValue body_;
};

}  // namespace deltafin::text
