#pragma once

// What the APIs' readers share.

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "text/chat_request.h"

namespace deltafin {

inline constexpr int kMostLogprobs = 20;

// Throws kUnsupported for the first of those fields that is there, and not false or empty.
void RefuseFields(const JsonField& body, std::initializer_list<std::string_view> keys,
                  std::string_view remedy);

// Throws if the request's `tool_choice` demands a call that only a hosted tool could answer, or
// none.
void RequireCallableChoice(const JsonField& body, const ChatRequest& chat);
// No tool runs code here, so one that only code may call is offered to the model itself.
void NoteIndirectTool(const JsonField& tool, ChatRequest& chat);

// The reasoning that a reply gave in opaque form. Nothing if another server made it.
std::string ReadOpaqueReasoning(const JsonField& opaque);

// Whether an item or a block of that type is the call or the result of a tool that a server ran.
bool IsHostedItem(std::string_view type);
// Tells the model of such an item in a short note. That goes into a system message ahead of the
// assistant's turn, where the model will not take it for a way to call tools.
void AddNoteOnHostedItem(const JsonField& item, std::vector<ChatMessage>& messages);

}  // namespace deltafin
