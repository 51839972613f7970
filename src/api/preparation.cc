#include "api/preparation.h"

#include <fmt/format.h>

#include "format/digest.h"
#include "text/chat_format.h"

namespace deltafin {
namespace {

// Proxies allow a response's whole head as little as 4 kB.
constexpr size_t kLongestHeaderBytes = 1400;

// A path holds a client's keys, which must not end the header or pass for its commas.
std::string EscapePath(std::string_view path) {
  std::string escaped;
  for (const char character : path) {
    const auto byte = static_cast<uint8_t>(character);
    const bool is_plain = byte > ' ' && byte < 0x7F && byte != '%' && byte != ',' && byte != '"';
    escaped += is_plain ? std::string(1, character) : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

void AddHeader(std::string_view name, const std::vector<std::string>& paths, ApiRequest& request) {
  std::string value;
  for (size_t index = 0; index < paths.size(); ++index) {
    if (index > 0) value += ", ";
    const std::string path = EscapePath(paths[index]);
    if (value.size() + path.size() > kLongestHeaderBytes) {
      value += fmt::format("{} more", paths.size() - index);
      break;
    }
    value += path;
  }
  if (!value.empty()) request.headers.emplace_back(name, std::move(value));
}

void Complete(const Preparation& with, ChatRequest& chat) {
  FillIn(chat, with.defaults);
  with.images.ReplaceUnreadable(chat, with.spare_bytes);
}

// A queued request would otherwise hold its prompt twice.
ChatRequest WhatTheReplyNeeds(ChatRequest chat) {
  ChatRequest kept = {.tool_origins = std::move(chat.tool_origins),
                      .effort = chat.BeginsInThinking() ? chat.effort : ReasoningEffort::kNone,
                      .options = std::move(chat.options)};
  if (chat.raw) kept.raw.emplace();
  return kept;
}

}  // namespace

Generation Prepare(const Preparation& with, ApiRequest& request) {
  ChatRequest& chat = request.chat;
  Complete(with, chat);
  Generation generation =
      MakeGeneration(&with.tokenizer, with.images, chat, Unenforceable::kThrows, with.limits);
  generation.prompt.shrink_to_fit();
  if (!with.owner.empty() || !request.tenant.empty())
    generation.prefix_scope = Sha256(fmt::format("scope\n{}\n{}", with.owner, request.tenant));
  AddHeader(kLeftOutHeader, chat.left_out, request);
  AddHeader(kUnenforcedHeader, ListUnenforced(chat, generation), request);
  chat = WhatTheReplyNeeds(std::move(chat));
  return generation;
}

size_t CountPromptTokens(const Preparation& with, ApiRequest request) {
  Complete(with, request.chat);
  const std::vector<PromptImage> images = with.images.Read(request.chat);
  size_t count =
      EncodeWithBoundaries(with.tokenizer, request.chat, SizesOf(images), /*most_ids=*/0).length;
  for (const PromptImage& image : images) count += image.rows - 1;
  return count;
}

}  // namespace deltafin
