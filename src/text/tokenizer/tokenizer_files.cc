#include "text/tokenizer/tokenizer_files.h"

#include <algorithm>
#include <utility>

#include "base/base64.h"
#include "base/fail.h"
#include "base/strings.h"
#include "text/json/json_reader.h"
#include "text/text_file.h"

namespace deltafin::text {
namespace {

namespace fs = std::filesystem;

constexpr size_t kSpecialCount = 256;

[[noreturn]] void FailDamaged(const fs::path& path, std::string_view fault) {
  Fail(ErrorKind::kCorrupt, "{} is damaged: {}; download it again", path.string(), fault);
}

std::string ReadFile(const fs::path& path) {
  std::string text;
  try {
    text = ReadTextFile(path);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kInvalidInput) FailDamaged(path, "it is not a text file");
    if (error.kind() != ErrorKind::kNotFound) throw;
    Fail(ErrorKind::kNotFound,
         "{} is missing, and the tokenizer needs it; copy it from the model's repository",
         path.string());
  }
  if (text.starts_with("version https://git-lfs")) {
    Fail(ErrorKind::kCorrupt, "{} is only a Git LFS pointer; run `git lfs pull` in its folder",
         path.string());
  }
  if (text.empty()) FailDamaged(path, "it is empty");
  return text;
}

TokenTable ReadRanks(const fs::path& path) {
  const std::string text = ReadFile(path);
  TokenTable ranks(std::ranges::count(text, '\n') + 1);
  for (size_t start = 0, number = 1; start < text.size(); ++number) {
    const size_t end = std::min(text.find('\n', start), text.size());
    const std::string_view line = std::string_view(text).substr(start, end - start);
    start = end + 1;
    if (line.empty()) continue;
    const size_t space = line.find(' ');
    const std::string_view digits = line.substr(0, space);
    const std::string bytes = DecodeBase64(digits).value_or("");
    size_t rank = 0;
    // Encoding again refuses the loose spellings, which in this file can only be damage.
    if (space == std::string_view::npos || bytes.empty() || EncodeBase64(bytes) != digits ||
        !ParseInteger(line.substr(space + 1), rank) || rank != ranks.size()) {
      FailDamaged(path, fmt::format("line {} should be a token in base64 and the rank {}", number,
                                    ranks.size()));
    }
    if (!ranks.Add(bytes)) FailDamaged(path, fmt::format("line {} repeats a token", number));
  }
  for (int byte = 0; byte < 256; ++byte) {
    if (!ranks.Find(std::string(1, static_cast<char>(byte)))) {
      FailDamaged(path, fmt::format("it has no token for the byte 0x{:02X}", byte));
    }
  }
  return ranks;
}

JsonValue ReadConfig(const fs::path& path) {
  const std::string text = ReadFile(path);
  try {
    return ParseJson(text, "it");
  } catch (const Error& error) {
    FailDamaged(path, error.what());
  }
}

// A token in the config is its spelling, or an object whose `content` is.
std::string Spelling(const JsonValue* token) {
  if (token != nullptr && token->type == JsonValue::Type::kObject) token = token->Find("content");
  return token != nullptr && token->type == JsonValue::Type::kString ? token->text : "";
}

TokenTable ReadSpecials(const JsonValue& config, size_t first_id, const fs::path& path) {
  const JsonValue* named = config.Find("added_tokens_decoder");
  if (named == nullptr || named->type != JsonValue::Type::kObject) {
    FailDamaged(path, "it has no added_tokens_decoder");
  }
  std::vector<std::string> spellings(kSpecialCount);
  for (size_t i = 0; i < kSpecialCount; ++i) {
    spellings[i] = fmt::format("<|reserved_token_{}|>", first_id + i);
  }
  for (size_t i = 0; i < named->keys.size(); ++i) {
    size_t id = 0;
    std::string spelling = Spelling(&named->items[i]);
    if (!ParseInteger(named->keys[i], id) || spelling.empty()) {
      FailDamaged(path, fmt::format("the added token '{}' needs a number as its key and a content",
                                    named->keys[i]));
    }
    if (id < first_id || id >= first_id + kSpecialCount) {
      Fail(ErrorKind::kCorrupt,
           "{} gives {} the id {}, but tiktoken.model has {} tokens, so it is cut short or "
           "belongs to another model; download both again",
           path.string(), spelling, id, first_id);
    }
    spellings[id - first_id] = std::move(spelling);
  }
  TokenTable specials(kSpecialCount);
  for (const std::string& spelling : spellings) {
    if (!specials.Add(spelling)) FailDamaged(path, fmt::format("it has {} twice", spelling));
  }
  return specials;
}

}  // namespace

TokenizerFiles ReadTokenizerFiles(const fs::path& folder) {
  TokenTable ranks = ReadRanks(folder / "tiktoken.model");
  fs::path config_path = folder / "tokenizer_config.json";
  const JsonValue config = ReadConfig(config_path);
  TokenTable specials = ReadSpecials(config, ranks.size(), config_path);
  return {std::move(ranks), std::move(specials), Spelling(config.Find("eos_token")),
          std::move(config_path)};
}

}  // namespace deltafin::text
