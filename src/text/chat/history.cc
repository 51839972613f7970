#include "text/chat/history.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "text/chat/tool_results.h"

namespace deltafin::text {

namespace {

void JoinLastPieces(std::vector<ChatMessage>& messages) {
  auto first = messages.end();
  while (first != messages.begin() && first[-1].role == ChatRole::kAssistant &&
         first[-1].tool_calls.empty())
    --first;
  if (first == messages.end()) return;
  for (auto piece = first + 1; piece != messages.end(); ++piece)
    AppendPiece(std::move(*piece), *first);
  messages.erase(first + 1, messages.end());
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
  if (what == Unreadable::kUnknown)
    return make("Something", fmt::format("of the type {}, which is not read; {}",
                                         part["type"].Describe(), remedy));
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

void MendHistory(ChatRequest& request) {
  ArrangeResults(request.messages);
  for (const ChatMessage& message : request.messages) {
    for (const ContentPart& part : message.content) {
      if (!part.refusal.empty()) request.left_out.push_back(part.path);
    }
  }
}

void AppendPiece(ChatMessage piece, ChatMessage& reply) {
  reply.reasoning += piece.reasoning;
  // The texts are joined, since a word that is encoded in two halves gets other tokens.
  if (!reply.content.empty() && !piece.content.empty() && reply.content.back().path.empty() &&
      piece.content.front().path.empty()) {
    reply.content.back().text += piece.content.front().text;
    piece.content.erase(piece.content.begin());
  }
  std::ranges::move(piece.content, std::back_inserter(reply.content));
  std::ranges::move(piece.tool_calls, std::back_inserter(reply.tool_calls));
}

void ReadContinuation(const JsonField& body, const JsonField& last, ChatRequest& request) {
  if (const JsonField field = body["add_generation_prompt"]; field.present())
    request.add_generation_prompt = field.Boolean();
  const JsonField asked = body["continue_final_message"];
  if (asked.IsTrue() && body["add_generation_prompt"].IsTrue())
    body["add_generation_prompt"].Refuse("false with `continue_final_message`");
  if (asked.IsTrue()) {
    JoinLastPieces(request.messages);
    return ContinueLastMessage(asked, request);
  }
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

}  // namespace deltafin::text
