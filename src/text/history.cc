#include "text/history.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <span>
#include <utility>

#include "base/fail.h"

namespace deltafin {
namespace {

constexpr std::string_view kStandInTool = "unknown_tool";

using CallsById = std::map<std::string_view, const ToolCall*>;

// Ids may repeat. A result then answers the latest message that has its id, and the first such call
// in that.
void AddCalls(const ChatMessage& message, CallsById& calls) {
  for (const ToolCall& call : std::views::reverse(message.tool_calls)) {
    if (!call.id.empty()) calls[call.id] = &call;
  }
}

// Where ids cannot tell, the latest calls that are still unanswered are answered in their order.
void NameByPosition(ChatMessage& result, std::span<const ToolCall>& latest,
                    const std::set<const ToolCall*>& answered) {
  while (!latest.empty() && answered.contains(latest.data())) latest = latest.subspan(1);
  const bool fits = !latest.empty() && (latest[0].id.empty() || result.tool_call_id.empty());
  if (result.name.empty()) result.name = fits ? latest[0].name : kStandInTool;
  if (fits) latest = latest.subspan(1);
}

}  // namespace

ContentPart ImagePart(const JsonField& part, std::string url) {
  return {.text = std::move(url), .is_image = true, .path = part.path()};
}

std::string NoteOnUnreadable(std::string_view thing) {
  return fmt::format("[{} was here, but it cannot be read.]", thing);
}

ContentPart UnreadablePart(const JsonField& part, Unreadable what, std::string_view text_type) {
  const auto make = [&](std::string_view note, std::string_view refusal) {
    return ContentPart{.text = NoteOnUnreadable(note),
                       .path = part.path(),
                       .refusal = fmt::format("`{}` is {}", part.path(), refusal)};
  };
  const std::string remedy = fmt::format("send its text in a part of type `{}`", text_type);
  if (what == Unreadable::kFile)
    return make("A file", "a file, and PDFs and other files are not read; " + remedy);
  if (what == Unreadable::kRecording)
    return make("A recording", "audio or video, which the model cannot take; " + remedy);
  return make("An image",
              "an image by URL or id, and Deltafin fetches no URL and stores no file; send it as "
              "base64");
}

const ChatMessage* FindNewUserMessage(const ChatRequest& request) {
  const ChatMessage* newest = nullptr;
  const std::vector<ChatMessage>& messages = request.messages;
  for (auto message = messages.rbegin() + (request.continues ? 1 : 0);
       message != messages.rend() && message->role != ChatRole::kAssistant; ++message) {
    if (message->role == ChatRole::kTool) return nullptr;
    if (message->role == ChatRole::kUser && newest == nullptr) newest = &*message;
  }
  return newest;
}

void RefuseUnreadableAttachments(const ChatRequest& request) {
  const ChatMessage* newest = FindNewUserMessage(request);
  if (newest == nullptr) return;
  for (const ContentPart& part : newest->content) {
    if (!part.refusal.empty()) throw Error(ErrorKind::kUnsupported, part.refusal);
  }
}

void PairResults(std::vector<ChatMessage>& messages, Orphans orphans) {
  CallsById calls;
  // A result that comes ahead of its call answers the first that has its id.
  for (const ChatMessage& message : std::views::reverse(messages)) AddCalls(message, calls);
  const auto has_call = [&](const ChatMessage& result) {
    return calls.contains(result.tool_call_id);
  };
  std::span<const ToolCall> latest;
  std::set<const ToolCall*> answered;
  for (auto next = messages.begin(); next != messages.end();) {
    if (next->role != ChatRole::kTool) {
      if (next->role == ChatRole::kAssistant) latest = next->tool_calls;
      AddCalls(*next++, calls);
      continue;
    }
    const std::span<ChatMessage> run(next, std::find_if(next, messages.end(), [](const auto& each) {
                                       return each.role != ChatRole::kTool;
                                     }));
    next += run.size();
    if (orphans == Orphans::kLeave && !std::ranges::all_of(run, has_call)) continue;
    for (ChatMessage& result : run) {
      if (!has_call(result)) continue;
      const ToolCall* call = calls.at(result.tool_call_id);
      result.name = call->name;
      answered.insert(call);
    }
    for (ChatMessage& result : run) {
      if (!has_call(result)) NameByPosition(result, latest, answered);
    }
  }
}

void MendHistory(ChatRequest& request) {
  PairResults(request.messages, Orphans::kStandIn);
  for (const ChatMessage& message : request.messages) {
    for (const ContentPart& part : message.content) {
      if (!part.refusal.empty()) request.left_out.push_back(part.path);
    }
  }
}

void ReadContinuation(const JsonField& body, const JsonField& last, ChatRequest& request) {
  const JsonField asked = body["continue_final_message"];
  if (asked.IsTrue() && body["add_generation_prompt"].IsTrue())
    body["add_generation_prompt"].Refuse("false with `continue_final_message`");
  if (asked.IsTrue()) return ContinueLastMessage(asked, request);
  if (last["partial"].IsTrue()) ContinueLastMessage(last["partial"], request);
}

void ContinueLastMessage(const JsonField& cause, ChatRequest& request) {
  const auto refuse = [&](std::string_view fault) {
    Fail(ErrorKind::kInvalidInput, "`{}` asks to continue the last message, but {}", cause.path(),
         fault);
  };
  const ChatMessage& last = request.messages.back();
  if (last.role != ChatRole::kAssistant)
    refuse("that is not the assistant's; end with the reply so far");
  if (!last.tool_calls.empty()) refuse("that has called tools; add their results");
  if (std::ranges::count(last.content, true, &ContentPart::is_image) > 0)
    refuse("that has an image; keep to text");
  request.continues = true;
  request.add_generation_prompt = true;
}

}  // namespace deltafin
