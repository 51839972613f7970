#pragma once

// Mends a client's history into one that K3's format can show. A client cannot take things out of
// its history, so refusing one of them would end the conversation for good.

#include <string>
#include <string_view>

#include "text/chat/chat_request.h"

namespace deltafin::text {

ContentPart ImagePart(const JsonField& part, std::string url);

// The note that the model sees in place of `thing`, which is such as "A file".
std::string NoteOnUnreadable(std::string_view thing);

enum class Unreadable { kFile, kRecording, kLinkedImage, kUnknown };
// Makes a note to replace `part`. `text_type` is the API's name for a text part, for the remedy.
ContentPart UnreadablePart(const JsonField& part, Unreadable what, std::string_view text_type);

// The message that the user has just written, and can still change. Null if the history ends
// otherwise, or if that message comes with tools' results, as files that a tool has read do.
const ChatMessage* FindNewUserMessage(const ChatRequest& request);
// Throws kUnsupported if FindNewUserMessage()'s message has an unreadable part.
void RefuseUnreadableAttachments(const ChatRequest& request);

// Arranges the tool results, and lists the unreadable parts in `left_out`. This is the last step
// before a reply is generated.
void MendHistory(ChatRequest& request);

// Appends to an assistant message that came in pieces, as when it was cut off and continued.
void AppendPiece(ChatMessage piece, ChatMessage& reply);

// Reads `add_generation_prompt`, `continue_final_message`, and Moonshot's `partial` on the last of
// the messages.
void ReadContinuation(const JsonField& body, const JsonField& last, ChatRequest& request);
// Makes the reply go on from the last message. Throws kInvalidInput, naming `cause`, if that is not
// the assistant's, or has calls or images.
void ContinueLastMessage(const JsonField& cause, ChatRequest& request);

}  // namespace deltafin::text
