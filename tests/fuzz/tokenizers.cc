// Both tokenizers: their files, and the texts that they take.

#include "text/tokenizers.h"

#include <optional>

#include "fuzz/targets.h"
#include "text/text_file.h"
#include "text/tokenizer/json_tokenizer.h"
#include "text/utf8.h"

namespace deltafin::fuzz {
namespace {

constexpr std::string_view kSample = "It's 1234 é中文 <|open|>[EOS]\r\n\t  x";

void CheckRoundTrip(const text::Tokenizer& tokenizer, std::string_view text) {
  for (const text::Tokenizer::Mode mode :
       {text::Tokenizer::Mode::kOrdinary, text::Tokenizer::Mode::kSpecial}) {
    const std::vector<TokenId> ids = tokenizer.Encode(text, mode);
    DELTAFIN_ASSERT(tokenizer.Decode(ids) == text);
    text::StreamDecoder decoder(tokenizer);
    std::string streamed;
    for (const TokenId id : ids) streamed += decoder.Push(id);
    DELTAFIN_ASSERT(streamed == text && decoder.Finish().empty());
  }
}

void CheckRoundTrip(const text::JsonTokenizer& tokenizer, std::string_view text) {
  std::string spelled;
  for (const TokenId id : tokenizer.Encode(text)) spelled += tokenizer.TokenBytes(id);
  DELTAFIN_ASSERT(spelled == text::ToNfc(text) && text::ToNfc(spelled) == spelled);
}

bool TryText(std::string_view bytes) {
  static const text::JsonTokenizer qwen =
      text::JsonTokenizer::Parse(Slurp(GoldenPath("tiny-qwen/tokenizer.json")), "it");
  std::string text;
  if (!Accepts([&] { text = text::DecodeText(bytes, "it"); })) return false;
  CheckRoundTrip(text::MiniTokenizer(), text);
  CheckRoundTrip(qwen, text);
  return true;
}

bool TryJsonFile(std::string_view json) {
  std::optional<text::JsonTokenizer> tokenizer;
  Accepts([&] { tokenizer = text::JsonTokenizer::Parse(json, "it"); });
  if (tokenizer) CheckRoundTrip(*tokenizer, kSample);
  return tokenizer.has_value();
}

// The ranks go on from the 256 single bytes.
bool TryFolder(std::string_view more_ranks, std::string_view config) {
  static const std::string single_bytes = [] {
    const std::string all = Slurp(MiniPath("tiktoken.model"));
    return all.substr(0, all.find(" 255\n") + 5);
  }();
  WriteScratch("tiktoken.model", single_bytes + std::string(more_ranks));
  WriteScratch("tokenizer_config.json", config);
  std::optional<text::Tokenizer> tokenizer;
  Accepts([&] { tokenizer = text::Tokenizer::Load(ScratchFolder()); });
  if (tokenizer) CheckRoundTrip(*tokenizer, kSample);
  return tokenizer.has_value();
}

}  // namespace

bool TryTokenizer(std::string_view input) {
  constexpr std::string_view kRanks = "ranks\n";
  if (input.starts_with(kRanks))
    return TryFolder(input.substr(kRanks.size()), R"({"added_tokens_decoder": {}})");
  if (input.starts_with('{')) return TryJsonFile(input) || TryFolder("", input);
  return TryText(input);
}

}  // namespace deltafin::fuzz
