#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "text/chat/markup.h"
#include "text/tokenizer/tokenizer.h"

namespace deltafin::text::grammar {

// Builds markup from the same segments as a prompt does, so that a reply's ids come back unchanged
// in the next turn's prompt. Throws kUnsupported if the tokenizer lacks a marker.
class MarkupIds {
 public:
  explicit MarkupIds(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  MarkupIds& Open(std::string_view tag) { return BeginOpen(tag).EndTag(); }
  MarkupIds& Close(std::string_view tag) { return Marker(kCloseMarker).Text(tag).EndTag(); }
  MarkupIds& EndMessage() { return Close("message").Marker(kEndOfMessageMarker); }

  // The parts of an opening tag with attributes.
  MarkupIds& BeginOpen(std::string_view tag) { return Marker(kOpenMarker).Text(tag); }
  MarkupIds& Key(std::string_view key) { return Text(std::string(" ").append(key)).Text("=\""); }
  MarkupIds& Value(std::string_view value) { return Text(EscapeAttribute(value)).Text("\""); }
  MarkupIds& EndTag() { return Marker(kSeparatorMarker); }

  MarkupIds& Marker(std::string_view marker) {
    ids_.push_back(tokenizer_.RequireSpecial(marker));
    return *this;
  }

  MarkupIds& Append(const std::vector<TokenId>& ids) {
    ids_.insert(ids_.end(), ids.begin(), ids.end());
    return *this;
  }

  std::vector<TokenId> Take() { return std::move(ids_); }

 private:
  MarkupIds& Text(std::string_view text) {
    return Append(tokenizer_.Encode(text, Tokenizer::Mode::kOrdinary));
  }

  const Tokenizer& tokenizer_;
  std::vector<TokenId> ids_;
};

}  // namespace deltafin::text::grammar
