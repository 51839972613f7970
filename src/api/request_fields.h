#pragma once

// Request parsing that several APIs share. A hosted tool is one that the API's vendor would run.

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "text/chat/chat_request.h"

namespace deltafin::api {

inline constexpr int kMostLogprobs = 20;

// Throws kUnsupported for the first of `keys` that is present, and neither false nor [].
void RefuseFields(const text::JsonField& body, std::initializer_list<std::string_view> keys,
                  std::string_view remedy);

// Throws if `tool_choice` demands a call that none of the client's own tools can answer.
void RequireCallableChoice(const text::JsonField& body, const text::ChatRequest& chat);
// Reports `allowed_callers` as unenforced if it excludes the model, since no tool runs code here.
void NoteIndirectTool(const text::JsonField& tool, text::ChatRequest& chat);

// The reasoning that a reply gave in opaque form. Empty if another server made it.
std::string ReadOpaqueReasoning(const text::JsonField& opaque);

// Whether an item or a block of that type is the call or the result of a hosted tool.
bool IsHostedItem(std::string_view type);
// Tells the model of a hosted item in a short note, which goes into a system message ahead of the
// assistant's turn, where the model will not take it for a way to call tools.
void AddNoteOnHostedItem(const text::JsonField& item, std::vector<text::ChatMessage>& messages);

}  // namespace deltafin::api
