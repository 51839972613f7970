#pragma once

// What the APIs' readers share.

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "text/chat/chat_request.h"

namespace deltafin::api {

inline constexpr int kMostLogprobs = 20;

// Throws kUnsupported for the first of those fields that is there, and not false or empty.
void RefuseFields(const text::JsonField& body, std::initializer_list<std::string_view> keys,
                  std::string_view remedy);

// Throws if the request's `tool_choice` demands a call that only a hosted tool could answer, or
// none.
void RequireCallableChoice(const text::JsonField& body, const text::ChatRequest& chat);
// No tool runs code here, so one that only code may call is offered to the model itself.
void NoteIndirectTool(const text::JsonField& tool, text::ChatRequest& chat);

// The reasoning that a reply gave in opaque form. Nothing if another server made it.
std::string ReadOpaqueReasoning(const text::JsonField& opaque);

// Whether an item or a block of that type is the call or the result of a tool that a server ran.
bool IsHostedItem(std::string_view type);
// Tells the model of such an item in a short note. That goes into a system message ahead of the
// assistant's turn, where the model will not take it for a way to call tools.
void AddNoteOnHostedItem(const text::JsonField& item, std::vector<text::ChatMessage>& messages);

}  // namespace deltafin::api
