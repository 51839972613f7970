#include "text/chat/chat_format.h"

#include <algorithm>
#include <functional>
#include <initializer_list>
#include <map>
#include <utility>

#include "base/fail.h"
#include "text/chat/markup.h"
#include "text/json/json_reader.h"

namespace deltafin::text {
namespace {

using Mode = Tokenizer::Mode;

// Moonshot AI's wording, which the model was trained on: not a byte of it may change.
constexpr std::string_view kToolsNote =
    "# Tools\nHere are the available tools, described in JSONSchema.\n\n";
constexpr std::string_view kMoreToolsNote =
    "## New Tools Available\nThe system dynamically extends the toolset via lazy-loading.\n"
    "You have access to all existing and extended tools.\n"
    "Here are the specs for the extended tools.\n\n";
constexpr std::string_view kEffortNote =
    "`thinking_effort` guides on how much to think in your thinking channel (not including the "
    "response channel), supported values include `low`, `medium`, `high`, and `max`.\n"
    "Now the system is invoked with `thinking_effort={}`.";
constexpr std::string_view kToolsRequiredNote =
    "The system is invoked with `tool_choice=required`.\nYou MUST call tools in the next message.";
constexpr std::string_view kNoToolsNote =
    "The system is invoked with `tool_choice=none`.\n"
    "You MUST NOT call any tools in the next message.";
constexpr std::string_view kJsonNote =
    "The system is invoked with `response_format={}`.\nYour response must be raw JSON data without "
    "markdown code blocks (```json) or any additional formatting.";
constexpr std::string_view kSchemaNote = "\nThe JSON data must match the following schema:\n";

constexpr std::string_view kImage =
    "<|media_begin|>image {}x{}<|media_content|><|media_pad|><|media_end|>";

std::string WithJsonBlock(std::string_view note, const JsonValue& value) {
  return fmt::format("{}```json\n{}\n```", note, SortedJson(value));
}

struct Attribute {
  std::string_view key;
  std::string_view value;
};

class ChatRenderer {
 public:
  ChatRenderer(const ChatRequest& request, std::span<const ImageSize> images)
      : request_(request), images_(images), thinking_(request.thinks()) {
    size_t count = 0;
    for (const ChatMessage& message : request.messages) {
      first_images_.push_back(count);
      count += std::ranges::count(message.content, true, &ContentPart::is_image);
    }
    if (count != images.size()) {
      Fail(ErrorKind::kInvalidInput,
           "the request's messages hold {} image(s), but {} were loaded; remove the image parts",
           count, images.size());
    }
  }

  // Hands on each message's segments as it ends, since a long chat's segments take much memory.
  void Render(const std::function<void(const PromptSegment&)>& take) && {
    const auto flush = [&] {
      for (const PromptSegment& segment : segments_) take(segment);
      segments_.clear();
    };
    if (!request_.tools.items.empty())
      Note("tool-declare", WithJsonBlock(kToolsNote, request_.tools));
    if (thinking_) {
      Note("thinking-effort", fmt::format(kEffortNote, ReasoningEffortName(request_.effort)));
    }
    size_t i = 0;
    while (i < request_.messages.size() && request_.messages[i].role == ChatRole::kSystem)
      Message(i++);
    if (!request_.style.empty()) {
      Open("message", {{"role", "system"}});
      Text(request_.style);
      EndMessage();
    }
    if (!segments_.empty()) segments_.back().ends_head = true;
    while (i < request_.messages.size() - (request_.continues ? 1 : 0)) {
      if (request_.messages[i].role == ChatRole::kTool) {
        i = ToolResults(i);
      } else {
        Message(i++);
      }
      segments_.back().ends_message = true;
      flush();
    }
    ClosingNotes();
    if (request_.continues) {
      UnfinishedMessage(i);
    } else if (request_.add_generation_prompt) {
      Open("message", {{"role", "assistant"}});
      Open(thinking_ ? "think" : "response");
    }
    flush();
  }

 private:
  void ClosingNotes() {
    const ToolChoice::Kind choice = request_.tool_choice.kind;
    if (choice == ToolChoice::Kind::kRequired) Note("tool-choice", kToolsRequiredNote);
    if (choice == ToolChoice::Kind::kNone) Note("tool-choice", kNoToolsNote);
    const ResponseFormat& format = request_.response_format;
    if (format.kind == ResponseFormat::Kind::kJsonObject) {
      Note("response-format", fmt::format(kJsonNote, "json_object"));
    } else if (format.kind == ResponseFormat::Kind::kJsonSchema) {
      Note("response-format",
           fmt::format(kJsonNote, "json_schema") + WithJsonBlock(kSchemaNote, format.schema));
    }
  }

  void Note(std::string_view type, std::string_view body) {
    Open("message", {{"role", "system"}, {"type", type}});
    Text(body);
    EndMessage();
  }

  void Message(size_t index) {
    const ChatMessage& message = request_.messages[index];
    if (!message.tools.items.empty()) {
      Note("tool-declare", WithJsonBlock(kMoreToolsNote, message.tools));
      return;
    }
    OpenMessage(message);
    if (message.role == ChatRole::kAssistant) {
      AssistantBody(index);
    } else {
      Content(index);
    }
    EndMessage();
  }

  void OpenMessage(const ChatMessage& message) {
    const Attribute role = {"role", ChatRoleName(message.role)};
    if (message.name.empty()) {
      Open("message", {role});
    } else {
      Open("message", {role, {"name", message.name}});
    }
  }

  // Renders a message to be continued. Unlike a finished one it has no think channel if that would
  // be empty, as the prompt sizes of Moonshot's API show.
  void UnfinishedMessage(size_t index) {
    const ChatMessage& message = request_.messages[index];
    OpenMessage(message);
    if (request_.BeginsInThinking()) {
      Open("think");
      Text(message.reasoning);
      return;
    }
    if (thinking_ && !message.reasoning.empty()) Element("think", {}, message.reasoning);
    Open("response");
    Content(index);
  }

  void AssistantBody(size_t index) {
    const ChatMessage& message = request_.messages[index];
    if (thinking_) Element("think", {}, message.reasoning);
    Open("response");
    Content(index);
    Close("response");

    calls_ = message.tool_calls;
    call_places_.clear();
    result_count_ = 0;
    if (calls_.empty()) return;
    Open("tools");
    for (size_t i = 0; i < calls_.size(); ++i) {
      if (!calls_[i].id.empty()) call_places_.try_emplace(calls_[i].id, i);
      Open("call", {{"tool", calls_[i].name}, {"index", std::to_string(i + 1)}});
      Arguments(calls_[i].arguments);
      Close("call");
    }
    Close("tools");
  }

  void Arguments(const std::string& arguments) {
    if (const auto members = ReadLooseJsonObject(arguments)) {
      for (const auto& [key, type, text] : *members) {
        Element("argument", {{"key", key}, {"type", JsonTypeName(type)}}, text);
      }
    } else if (!arguments.empty()) {
      Element("json", {{"type", "object"}}, arguments);
    }
  }

  // Renders the run of tool messages that starts at `first`, and returns its end. The model never
  // sees call ids, so results are put in the order of the calls if every one of them has a call.
  size_t ToolResults(size_t first) {
    const std::vector<ChatMessage>& messages = request_.messages;
    size_t end = first;
    std::vector<std::pair<size_t, size_t>> matches;  // The indices of a call and of its result.
    for (; end < messages.size() && messages[end].role == ChatRole::kTool; ++end) {
      const auto call = call_places_.find(messages[end].tool_call_id);
      if (call != call_places_.end()) matches.emplace_back(call->second, end);
    }
    if (matches.size() == end - first) {
      std::ranges::sort(matches);
      for (const auto& [call, index] : matches) ToolResult(index, calls_[call].name);
    } else {
      for (size_t index = first; index < end; ++index) ToolResult(index, UnmatchedToolName(index));
    }
    return end;
  }

  std::string_view UnmatchedToolName(size_t index) const {
    const std::string& name = request_.messages[index].name;
    if (!name.empty()) return name;
    if (result_count_ < calls_.size()) return calls_[result_count_].name;
    Fail(ErrorKind::kInvalidInput,
         "`messages[{}]` is a tool result that answers no call of the assistant message before "
         "it; correct its `tool_call_id`, or give it a `name`",
         index);
  }

  void ToolResult(size_t index, std::string_view tool) {
    Open("message", {{"role", "tool"}, {"tool", tool}, {"index", std::to_string(++result_count_)}});
    Content(index);
    EndMessage();
  }

  void Content(size_t index) {
    int image = first_images_[index];
    for (const ContentPart& part : request_.messages[index].content) {
      if (part.is_image) {
        const ImageSize size = images_[image];
        segments_.push_back(
            {fmt::format(kImage, size.width, size.height), Mode::kSpecial, image++});
      } else {
        Text(part.text);
      }
    }
  }

  void Element(std::string_view tag, std::initializer_list<Attribute> attributes,
               std::string_view body) {
    Open(tag, attributes);
    Text(body);
    Close(tag);
  }

  void Open(std::string_view tag, std::initializer_list<Attribute> attributes = {}) {
    Marker(kOpenMarker);
    Text(tag);
    for (const auto& [key, value] : attributes) {
      Text(fmt::format(" {}", key));
      Text("=\"");
      Text(EscapeAttribute(value));
      Text("\"");
    }
    Marker(kSeparatorMarker);
  }

  void Close(std::string_view tag) {
    Marker(kCloseMarker);
    Text(tag);
    Marker(kSeparatorMarker);
  }

  void EndMessage() {
    Close("message");
    Marker(kEndOfMessageMarker);
  }

  void Marker(std::string_view marker) {
    segments_.push_back({std::string(marker), Mode::kSpecial});
  }

  void Text(std::string_view text) {
    if (!text.empty()) segments_.push_back({std::string(text), Mode::kOrdinary});
  }

  const ChatRequest& request_;
  std::span<const ImageSize> images_;
  bool thinking_;
  std::vector<size_t> first_images_;  // The index of each message's first image.
  std::vector<PromptSegment> segments_;

  // The latest assistant message's calls, and how many results have followed it.
  std::span<const ToolCall> calls_;
  std::map<std::string_view, size_t> call_places_;  // Indices into `calls_`, by call id.
  size_t result_count_ = 0;
};

// A marker that the tokenizer lacks would silently be encoded as text.
void RequireMarkers(const Tokenizer& tokenizer, std::string_view segment) {
  for (size_t at = segment.find("<|"); at != std::string_view::npos;
       at = segment.find("<|", at + 1)) {
    tokenizer.RequireSpecial(segment.substr(at, segment.find("|>", at) + 2 - at));
  }
}

void Append(const Tokenizer& tokenizer, std::string_view text, Mode mode, size_t most_ids,
            EncodedPrompt& prompt) {
  tokenizer.EncodeInParts(text, mode, [&](std::span<const TokenId> ids) {
    prompt.length += ids.size();
    if (prompt.length <= most_ids) prompt.ids.insert(prompt.ids.end(), ids.begin(), ids.end());
  });
}

EncodedPrompt EncodeRaw(const Tokenizer& tokenizer, const RawPrompt& raw,
                        std::span<const ImageSize> images, size_t most_ids) {
  EncodedPrompt prompt = {.ids = raw.ids, .length = raw.ids.size()};
  std::string markup;
  for (const ImageSize& size : images) {
    prompt.images.push_back(prompt.images.size());
    if (raw.text.find("<|media_pad|>") == std::string::npos)
      markup += fmt::format(kImage, size.width, size.height);
  }
  if (!raw.ids.empty()) return prompt;
  RequireMarkers(tokenizer, markup);
  Append(tokenizer, markup + raw.text, Mode::kSpecial, most_ids, prompt);
  return prompt;
}

}  // namespace

void RenderChat(const ChatRequest& request, std::span<const ImageSize> images,
                const std::function<void(const PromptSegment&)>& take) {
  DELTAFIN_ASSERT(request.is_chat());
  ChatRenderer(request, images).Render(take);
}

std::vector<TokenId> EncodePrompt(const Tokenizer& tokenizer, const ChatRequest& request,
                                  std::span<const ImageSize> images) {
  return EncodeWithBoundaries(tokenizer, request, images).ids;
}

EncodedPrompt EncodeWithBoundaries(const Tokenizer& tokenizer, const ChatRequest& request,
                                   std::span<const ImageSize> images, size_t most_ids) {
  if (request.raw) return EncodeRaw(tokenizer, *request.raw, images, most_ids);
  EncodedPrompt prompt;
  std::vector<size_t> message_ends;
  RenderChat(request, images, [&](const PromptSegment& segment) {
    if (segment.mode == Mode::kSpecial) RequireMarkers(tokenizer, segment.text);
    Append(tokenizer, segment.text, segment.mode, most_ids, prompt);
    if (segment.image >= 0) prompt.images.push_back(segment.image);
    if (segment.ends_head) prompt.boundaries.push_back(prompt.ids.size());
    if (segment.ends_message) message_ends.push_back(prompt.ids.size());
  });
  const size_t kept = std::min<size_t>(message_ends.size(), 2);
  prompt.boundaries.insert(prompt.boundaries.end(), message_ends.end() - kept, message_ends.end());
  return prompt;
}

}  // namespace deltafin::text
