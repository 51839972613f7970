#include "text/tokenizer/json_tokenizer.h"

#include <simdjson.h>

#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "text/tokenizer/pretokenizer.h"
#include "text/utf8.h"

namespace deltafin::text {
namespace {

namespace dom = simdjson::dom;

// The settings that bear on the ids of a text, by their JSON pointers.
constexpr auto kRequiredStrings = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"/model/type", "BPE"},
    {"/normalizer/type", "NFC"},
    {"/pre_tokenizer/type", "Sequence"},
    {"/pre_tokenizer/pretokenizers/0/type", "Split"},
    {"/pre_tokenizer/pretokenizers/0/pattern/Regex", kQwenPattern},
    {"/pre_tokenizer/pretokenizers/0/behavior", "Isolated"},
    {"/pre_tokenizer/pretokenizers/1/type", "ByteLevel"},
});
constexpr auto kRequiredFalse = std::to_array<std::string_view>({
    "/pre_tokenizer/pretokenizers/0/invert",
    "/pre_tokenizer/pretokenizers/1/add_prefix_space",
    "/pre_tokenizer/pretokenizers/1/use_regex",
});
constexpr auto kRequiredUnset = std::to_array<std::string_view>({
    "/pre_tokenizer/pretokenizers/2",
    "/model/dropout",
    "/model/continuing_subword_prefix",
    "/model/end_of_word_suffix",
    "/model/ignore_merges",
});

void CheckPipeline(dom::element root, const std::string& name) {
  const auto setting = [&](std::string_view pointer) {
    dom::element value;
    return root.at_pointer(pointer).get(value) ? "null" : simdjson::minify(value);
  };
  const auto refuse = [&](std::string_view pointer) {
    Fail(ErrorKind::kUnsupported, "{} is not a tokenizer of Qwen's kind: its {} is {:.200}", name,
         pointer, setting(pointer));
  };
  for (const auto& [pointer, required] : kRequiredStrings) {
    std::string_view found;
    if (root.at_pointer(pointer).get(found) || found != required) refuse(pointer);
  }
  for (const std::string_view pointer : kRequiredFalse) {
    if (setting(pointer) != "false") refuse(pointer);
  }
  for (const std::string_view pointer : kRequiredUnset) {
    const std::string found = setting(pointer);
    if (found != "null" && found != "false" && found != R"("")") refuse(pointer);
  }
}

// The file spells a byte as its Latin-1 character if that is visible, and the other bytes, in
// order, as U+0100 onwards.
constexpr auto kByteOfCharacter = [] {
  std::array<std::optional<uint8_t>, 0x144> bytes{};
  size_t stand_in = 0x100;
  for (size_t byte = 0; byte < 0x100; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    bytes[visible ? byte : stand_in++] = std::optional<uint8_t>(byte);
  }
  return bytes;
}();

std::string SpelledBytes(std::string_view spelling, const std::string& name) {
  std::string bytes;
  for (std::string_view rest = spelling; !rest.empty();) {
    const Utf8Character character = FirstCharacter(rest);
    const std::optional<uint8_t> byte =
        character.code < kByteOfCharacter.size() ? kByteOfCharacter[character.code] : std::nullopt;
    if (!byte) {
      Fail(ErrorKind::kCorrupt, "{}: the token \"{}\" does not spell bytes", name, spelling);
    }
    bytes += static_cast<char>(*byte);
    rest.remove_prefix(character.size);
  }
  return bytes;
}

TokenTable ParseTokens(dom::object vocab, const std::string& name) {
  std::vector<std::string_view> spellings(vocab.size());
  for (const dom::key_value_pair& entry : vocab) {
    const uint64_t id = entry.value;
    if (entry.key.empty()) Fail(ErrorKind::kCorrupt, "{}: token {} is empty", name, id);
    if (id >= spellings.size() || !spellings[id].empty()) {
      Fail(ErrorKind::kCorrupt, "{}: the id {} of \"{}\" is taken or leaves a gap", name, id,
           entry.key);
    }
    spellings[id] = entry.key;
  }
  TokenTable tokens(spellings.size());
  for (const std::string_view spelling : spellings) {
    if (!tokens.Add(SpelledBytes(spelling, name))) {
      Fail(ErrorKind::kCorrupt, "{} lists the token \"{}\" twice", name, spelling);
    }
  }
  for (int byte = 0; byte < 0x100; ++byte) {
    if (!tokens.Find(std::string(1, static_cast<char>(byte)))) {
      Fail(ErrorKind::kCorrupt, "{} has no token for the byte 0x{:02X}", name, byte);
    }
  }
  return tokens;
}

// Older files have "left right", and newer ones ["left", "right"].
std::pair<std::string_view, std::string_view> SidesOf(dom::element merge, const std::string& name) {
  if (merge.is_string()) {
    const std::string_view both = merge;
    const size_t space = both.find(' ');
    if (space != std::string_view::npos) return {both.substr(0, space), both.substr(space + 1)};
  } else if (const dom::array sides = merge; sides.size() == 2) {
    return {std::string_view(sides.at(0)), std::string_view(sides.at(1))};
  }
  Fail(ErrorKind::kCorrupt, "{}: the merge {} is not a pair", name, simdjson::minify(merge));
}

MergeList ParseMerges(dom::array listed, const TokenTable& tokens, const std::string& name) {
  MergeList merges;
  for (const dom::element merge : listed) {
    const auto id_of = [&](std::string_view bytes) {
      if (const std::optional<TokenId> id = tokens.Find(bytes)) return *id;
      Fail(ErrorKind::kCorrupt, "{}: the merge {} needs a token that the vocabulary lacks", name,
           simdjson::minify(merge));
    };
    const auto [left_spelling, right_spelling] = SidesOf(merge, name);
    const std::string left = SpelledBytes(left_spelling, name);
    const std::string right = SpelledBytes(right_spelling, name);
    merges.Add(id_of(left), id_of(right), id_of(left + right));
  }
  return merges;
}

// Qwen numbers added tokens after the vocabulary, where no merge can reach them.
void CheckAddedTokens(dom::array added_tokens, size_t vocabulary_size, const std::string& name) {
  for (const dom::element added : added_tokens) {
    const uint64_t id = added["id"];
    if (id < vocabulary_size) {
      Fail(ErrorKind::kUnsupported,
           "{} is not a tokenizer of Qwen's kind: its added token {} is inside the vocabulary",
           name, id);
    }
  }
}

}  // namespace

JsonTokenizer JsonTokenizer::Parse(std::string_view json, const std::string& name) {
  const simdjson::padded_string text(json);
  try {
    dom::parser parser;
    const dom::element root = parser.parse(text);
    const dom::object model = root["model"];
    CheckPipeline(root, name);
    const dom::object vocab = model["vocab"];
    CheckAddedTokens(root["added_tokens"], vocab.size(), name);
    TokenTable tokens = ParseTokens(vocab, name);
    MergeList merges = ParseMerges(model["merges"], tokens, name);
    return {std::move(tokens), std::move(merges)};
  } catch (const simdjson::simdjson_error& error) {
    Fail(ErrorKind::kCorrupt, "{} is not a valid tokenizer file ({})", name, error.what());
  }
}

std::vector<TokenId> JsonTokenizer::Encode(std::string_view text) const {
  std::vector<TokenId> ids;
  PairMerger(tokens_, merges_).EncodeText(ToNfc(text), FirstQwenPieceSize, ids);
  return ids;
}

std::string_view JsonTokenizer::TokenBytes(TokenId id) const {
  return id >= 0 && std::cmp_less(id, tokens_.size()) ? tokens_[id] : std::string_view();
}

}  // namespace deltafin::text
