#pragma once

// The model never sees call ids. It knows a result by its tool's name and by its place after the
// calls, so ids have to be turned into those.

#include <vector>

#include "text/chat/chat_request.h"

namespace deltafin::text {

// Names each result after the call that has its id, wherever in the history that is. A run in which
// one result answers no call stays as it is, for Moonshot's renderer to deal with.
void NameResults(std::vector<ChatMessage>& messages);

// Rearranges results beyond what Moonshot's renderer does, so that none is taken for another
// call's:
// - A turn's results are put together, in the order of its calls. A missing one gets a note, if
//   a later one of the same tool would otherwise take its place.
// - One that comes after a later turn says which call it answers, if its tool's name does not,
//   and so do that tool's other results there.
// - One without a call comes last, under a stand-in unless it has a name.
void ArrangeResults(std::vector<ChatMessage>& messages);

}  // namespace deltafin::text
