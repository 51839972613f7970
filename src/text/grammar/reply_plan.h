#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "text/chat/chat_request.h"
#include "text/grammar/schema.h"

namespace deltafin::text::grammar {

// What a request demands of its reply.
struct ReplyPlan {
  std::shared_ptr<const Schema> content;                       // Null for free text.
  std::map<std::string, std::shared_ptr<const Schema>> tools;  // The tools that may be called.
  bool must_call = false;  // Forbids content, which could put the call off without end.
  bool single_call = false;
  std::vector<std::string> unenforced;  // The JSON paths of skipped keywords.
  size_t steps = 0;                     // The work of compiling, which bounds the bytes held.
};

// Compiles the request's schemas, or returns nothing if the reply is free. Throws as
// CompileSchema() does, and kInvalidInput if a tool must be called that is not declared or a stop
// string could cut JSON content. The strict schemas and the loose ones each get `most_steps`.
std::optional<ReplyPlan> PlanReply(const ChatRequest& request, size_t most_steps);

}  // namespace deltafin::text::grammar
