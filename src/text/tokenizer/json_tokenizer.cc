#include "text/tokenizer/json_tokenizer.h"

#include "text/tokenizer/pair_merger.h"
#include "text/tokenizer/pretokenizer.h"
#include "text/utf8.h"

namespace deltafin::text {

JsonTokenizer JsonTokenizer::Parse(std::string_view json, const std::string& name) {
  return JsonTokenizer(ParseJsonVocabulary(json, name));
}

std::vector<TokenId> JsonTokenizer::Encode(std::string_view text) const {
  const std::string normalized = ToNfc(text);
  std::vector<TokenId> ids;
  PairMerger merger(vocabulary_.tokens, vocabulary_.merges);
  for (std::string_view rest = normalized; !rest.empty();) {
    const size_t size = FirstQwenPieceSize(rest);
    merger.Encode(rest.substr(0, size), ids);
    rest.remove_prefix(size);
  }
  return ids;
}

std::string_view JsonTokenizer::TokenBytes(TokenId id) const {
  const TokenTable& tokens = vocabulary_.tokens;
  return id >= 0 && std::cmp_less(id, tokens.size()) ? tokens[id] : std::string_view();
}

}  // namespace deltafin::text
