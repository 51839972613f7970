#include "api/preparation.h"

#include <fmt/format.h>

#include "format/checkpoint/digest.h"
#include "text/chat/chat_format.h"

namespace deltafin::api {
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

std::string ScopeOf(std::string_view owner, const ApiRequest& request) {
  if (owner.empty() && request.tenant.empty()) return "";
  return Sha256(fmt::format("scope\n{}\n{}", owner, request.tenant));
}

void Complete(const Preparation& with, const std::string& scope, text::ChatRequest& chat) {
  FillIn(chat, with.defaults);
  with.images.ReplaceUnreadable(chat, scope, with.make_room);
}

// A queued request would otherwise hold its prompt twice.
text::ChatRequest WhatTheReplyNeeds(text::ChatRequest chat) {
  text::ChatRequest kept = {
      .tool_origins = std::move(chat.tool_origins),
      .effort = chat.BeginsInThinking() ? chat.effort : text::ReasoningEffort::kNone,
      .options = std::move(chat.options)};
  if (chat.raw) kept.raw.emplace();
  return kept;
}

}  // namespace

GenerateRequest Prepare(const Preparation& with, ApiRequest& request) {
  text::ChatRequest& chat = request.chat;
  const std::string scope = ScopeOf(with.owner, request);
  Complete(with, scope, chat);
  GenerateRequest generate_request =
      MakeGenerateRequest(&with.tokenizer, with.images, chat, Unenforceable::kThrows, with.limits);
  generate_request.prompt.shrink_to_fit();
  generate_request.prefix_scope = scope;
  AddHeader(kLeftOutHeader, chat.left_out, request);
  AddHeader(kUnenforcedHeader, ListUnenforced(chat, generate_request), request);
  chat = WhatTheReplyNeeds(std::move(chat));
  return generate_request;
}

size_t CountPromptTokens(const Preparation& with, ApiRequest request) {
  Complete(with, ScopeOf(with.owner, request), request.chat);
  const std::vector<PromptImage> images = with.images.Read(request.chat);
  return CountRows(
      text::EncodeWithBoundaries(with.tokenizer, request.chat, SizesOf(images), /*most_ids=*/0),
      images);
}

}  // namespace deltafin::api
