#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "text/chat/chat_format.h"
#include "text/json/json_reader.h"

namespace deltafin::text {

inline ChatRequest ParseChatRequest(std::string_view json) {
  const JsonValue root = ParseJson(json, "the request");
  return ParseChatRequest(JsonField(root));
}

inline std::vector<PromptSegment> RenderChat(const ChatRequest& request,
                                             std::span<const ImageSize> images = {}) {
  std::vector<PromptSegment> segments;
  RenderChat(request, images, [&](const PromptSegment& segment) { segments.push_back(segment); });
  return segments;
}

}  // namespace deltafin::text
