#include "text/tokenizer/tokenizer.h"

#include <set>
#include <utility>

#include "base/fail.h"
#include "text/tokenizer/pair_merger.h"
#include "text/tokenizer/pretokenizer.h"

namespace deltafin::text {

Tokenizer Tokenizer::Load(const std::filesystem::path& folder) {
  return Tokenizer(ReadTokenizerFiles(folder));
}

Tokenizer::Tokenizer(TokenizerFiles files) : files_(std::move(files)) {
  std::set<size_t, std::greater<>> sizes;
  for (size_t i = 0; i < files_.specials.size(); ++i) {
    const std::string_view spelling = files_.specials[i];
    special_first_bytes_.set(static_cast<uint8_t>(spelling[0]));
    sizes.insert(spelling.size());
  }
  special_sizes_.assign(sizes.begin(), sizes.end());
}

std::vector<TokenId> Tokenizer::Encode(std::string_view text, Mode mode) const {
  std::vector<TokenId> all;
  EncodeInParts(text, mode, [&](std::span<const TokenId> ids) {
    all.insert(all.end(), ids.begin(), ids.end());
  });
  return all;
}

void Tokenizer::EncodeInParts(std::string_view text, Mode mode,
                              const std::function<void(std::span<const TokenId>)>& take) const {
  if (const std::optional<size_t> offset = FindInvalidUtf8(text)) {
    Fail(ErrorKind::kInvalidInput,
         "the text is not valid UTF-8: byte {} is 0x{:02X}; convert it to UTF-8, or set the "
         "terminal to UTF-8",
         *offset + 1, static_cast<uint8_t>(text[*offset]));
  }
  std::vector<TokenId> ids;
  PairMerger merger(files_.ranks);
  for (const std::string_view part : SplitIntoParts(text)) {
    size_t start = 0;
    for (size_t at = 0; mode == Mode::kSpecial && at < part.size();) {
      if (const std::optional<TokenId> special = SpecialAtStart(part.substr(at))) {
        merger.EncodeText(part.substr(start, at - start), FirstPieceSize, ids);
        ids.push_back(*special);
        at += TokenBytes(*special).size();
        start = at;
      } else {
        ++at;
      }
    }
    merger.EncodeText(part.substr(start), FirstPieceSize, ids);
    take(ids);
    ids.clear();
  }
}

std::string Tokenizer::Decode(std::span<const TokenId> ids) const {
  StreamDecoder decoder(*this);
  std::string text;
  for (const TokenId id : ids) text += decoder.Push(id);
  return text += decoder.Finish();
}

std::string_view Tokenizer::TokenBytes(TokenId id) const {
  if (id < 0 || std::cmp_greater_equal(id, size())) return "\xEF\xBF\xBD";
  const TokenId first_special = files_.ranks.size();
  return id < first_special ? files_.ranks[id] : files_.specials[id - first_special];
}

std::optional<TokenId> Tokenizer::FindSpecial(std::string_view spelling) const {
  const std::optional<TokenId> index = files_.specials.Find(spelling);
  if (!index) return std::nullopt;
  return files_.ranks.size() + *index;
}

TokenId Tokenizer::RequireSpecial(std::string_view spelling) const {
  if (const std::optional<TokenId> id = FindSpecial(spelling)) return *id;
  Fail(ErrorKind::kUnsupported,
       "{} has no {} token, which Kimi K3's chat format needs; use K3's own file, or give this "
       "model a raw prompt instead of a chat",
       files_.config_path.string(), spelling);
}

std::optional<TokenId> Tokenizer::SpecialAtStart(std::string_view text) const {
  if (!special_first_bytes_[static_cast<uint8_t>(text[0])]) return std::nullopt;
  for (const size_t size : special_sizes_) {
    if (const std::optional<TokenId> id = FindSpecial(text.substr(0, size))) return id;
  }
  return std::nullopt;
}

}  // namespace deltafin::text
