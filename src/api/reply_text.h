#pragma once

#include <optional>
#include <string>

#include "api/answer.h"

namespace deltafin::api {

// A range of a choice's logprobs, to be written as a JSON array in one of the APIs' forms.
struct ScoreList {
  enum class Form { kObjects, kTokens, kLogprobs, kLikeliest, kOffsets };

  Form form = Form::kObjects;
  size_t choice = 0;
  size_t first = 0;
  size_t count = 0;
  size_t offset = 0;  // The characters of text before the range. Only kOffsets uses it.

  // The list's placeholder in a reply's text. It is invalid in JSON, so no client can forge it.
  std::string Mark() const;
};

// Counts the UTF-8 characters that begin in `bytes`.
size_t CountCharacters(std::string_view bytes);

// The output buffer of a reply. A token's logprobs are 2 kB of JSON, so the APIs write only a mark
// for each ScoreList, and Take expands the marks a piece at a time.
class ReplyText {
 public:
  // The answer must outlive it.
  explicit ReplyText(const Answer& answer) : answer_(answer) {}

  void Append(const std::string& text) { text_ += text; }
  bool empty() const { return text_.empty() && !list_; }
  // Removes and returns output. It pauses inside a ScoreList once it has `enough_bytes`.
  std::string Take(size_t enough_bytes = SIZE_MAX);

 private:
  std::string FormatNextScore(ScoreList& list) const;

  const Answer& answer_;
  std::string text_;
  size_t taken_ = 0;               // Bytes of `text_`.
  std::optional<ScoreList> list_;  // The rest of the list that is being expanded.
};

// The body of a reply that is not streamed, with its logprobs expanded.
std::string FormatWhole(const Api& api, const Answer& answer);

}  // namespace deltafin::api
