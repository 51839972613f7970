#pragma once

#include <optional>
#include <string>

#include "api/answer.h"

namespace deltafin::api {

// Some of a choice's scores, as a JSON array in one of the APIs' forms.
struct ScoreList {
  enum class Form { kObjects, kTokens, kLogprobs, kLikeliest, kOffsets };

  Form form = Form::kObjects;
  size_t choice = 0;
  size_t first = 0;
  size_t count = 0;
  size_t offset = 0;  // For kOffsets: the characters of the text before them.

  // What stands for it in a reply's text. No JSON can hold this, so no client can forge it.
  std::string Mark() const;
};

size_t CountCharacters(std::string_view bytes);

// What an API has written, on its way out. A token's scores are 2 kB of JSON, so the APIs leave
// only a mark for each list of them, which is spelled out a piece at a time.
class ReplyText {
 public:
  // The answer must outlive it.
  explicit ReplyText(const Answer& answer) : answer_(answer) {}

  void Append(const std::string& text) { text_ += text; }
  bool empty() const { return text_.empty() && !list_; }
  // It stops within a list once it has that many bytes. Other text is taken whole.
  std::string Take(size_t enough_bytes = SIZE_MAX);

 private:
  std::string SpellNextScore(ScoreList& list) const;

  const Answer& answer_;
  std::string text_;
  size_t taken_ = 0;               // Bytes of `text_`.
  std::optional<ScoreList> list_;  // What is left of the one that has been begun.
};

// All of the reply to a request that is not streamed.
std::string FormatWhole(const Api& api, const Answer& answer);

}  // namespace deltafin::api
