#include "text/tokenizer/json_tokenizer.h"

#include <gtest/gtest.h>

#include <array>
#include <nlohmann/json.hpp>
#include <type_traits>

#include "support/errors.h"
#include "support/files.h"
#include "text/seeded.h"
#include "text/tokenizer/pretokenizer.h"
#include "text/utf8.h"

namespace deltafin::text {
namespace {

using Json = nlohmann::json;
using Ids = std::vector<TokenId>;

constexpr TokenId kEndOfText = 536;

static_assert(std::is_nothrow_move_constructible_v<JsonTokenizer> &&
              std::is_move_assignable_v<JsonTokenizer>);

std::string TinyFile() { return Slurp(GoldenPath("tiny-qwen/tokenizer.json")); }

JsonTokenizer ParseTokenizer(const std::string& json) {
  return JsonTokenizer::Parse(json, "the-file");
}

std::string TinyFileWith(const std::string& pointer, const Json& value) {
  Json file = Json::parse(TinyFile());
  file[Json::json_pointer(pointer)] = value;
  return file.dump();
}

testing::AssertionResult IsRefused(ErrorKind kind, std::string_view phrase,
                                   const std::string& json) {
  return FailsWith(kind, {"the-file", phrase}, [&] { ParseTokenizer(json); });
}

std::string Spell(const JsonTokenizer& tokenizer, const Ids& ids) {
  std::string bytes;
  for (const TokenId id : ids) bytes += tokenizer.TokenBytes(id);
  return bytes;
}

void ExpectGoldenIds(const JsonTokenizer& tokenizer) {
  const Json texts = Json::parse(Slurp(GoldenPath("tiny-qwen/expected.json"))).at("texts");
  ASSERT_FALSE(texts.empty());
  for (const Json& entry : texts) {
    const std::string text = entry.at("text");
    const Ids ids = entry.at("ids");
    EXPECT_EQ(tokenizer.Encode(text), ids) << entry.at("text");
    EXPECT_EQ(Spell(tokenizer, ids), ToNfc(text));
  }
}

TEST(JsonTokenizer, GivesTheGoldenIds) { ExpectGoldenIds(ParseTokenizer(TinyFile())); }

TEST(JsonTokenizer, SpellsAnyTextInItsNormalForm) {
  constexpr auto kFragments = std::to_array<std::string_view>(
      {"the", " The", "'s", " ", "\r\n", "12", "!?", "e", "\u0301", "\u0323", "\u212B", "\u1100",
       "\u1161", "中", "🐟", "\x7F", "<|endoftext|>"});
  const JsonTokenizer tokenizer = ParseTokenizer(TinyFile());
  for (uint32_t seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    const std::string text = RandomText(random, kFragments, 30);
    const Ids ids = tokenizer.Encode(text);
    ASSERT_EQ(Spell(tokenizer, ids), ToNfc(text)) << "seed " << seed;
    ASSERT_EQ(tokenizer.Encode(ToNfc(text)), ids) << "seed " << seed;
  }
}

TEST(JsonTokenizer, ReadsTheOlderLayout) {
  Json file = Json::parse(TinyFile());
  Json& model = file["model"];
  for (Json& merge : model["merges"]) {
    merge = merge[0].get<std::string>() + " " + merge[1].get<std::string>();
  }
  model["continuing_subword_prefix"] = "";
  model["end_of_word_suffix"] = "";
  model.erase("ignore_merges");
  ExpectGoldenIds(ParseTokenizer(file.dump()));
}

TEST(JsonTokenizer, JoinsOnlyListedPairsInTheOrderOfTheList) {
  const auto count_tokens_of_the = [](const char* merges) {
    return ParseTokenizer(TinyFileWith("/model/merges", Json::parse(merges))).Encode("the").size();
  };
  EXPECT_EQ(count_tokens_of_the("[]"), 3);
  EXPECT_EQ(count_tokens_of_the(R"(["h e", "t he", "t h"])"), 1);
  EXPECT_EQ(count_tokens_of_the(R"(["t h", "h e", "t he"])"), 2);
}

TEST(JsonTokenizer, HasNoBytesForAddedOrUnknownIds) {
  const JsonTokenizer tokenizer = ParseTokenizer(TinyFile());
  EXPECT_NE(tokenizer.TokenBytes(kEndOfText - 1), "");
  for (const TokenId id : {kEndOfText, kEndOfText + 1, -1, INT32_MAX}) {
    EXPECT_EQ(tokenizer.TokenBytes(id), "") << id;
  }
}

TEST(JsonTokenizer, SplitsByQwensPattern) {
  const std::vector<std::string_view> pieces = {
      "We", "'LL", "ama",     " camelCase你好", " ",   "1",  "2",     " '",
      "s",  " x",  "\u0301y", "?!\r\n",         " \n", "  ", "\tend", "  "};
  std::string text;
  for (const std::string_view piece : pieces) text += piece;
  std::string_view rest = text;
  for (const std::string_view piece : pieces) {
    ASSERT_EQ(rest.substr(0, FirstQwenPieceSize(rest)), piece);
    rest.remove_prefix(piece.size());
  }
}

// The drafter encodes at most 2,047 of K3's tokens, and none is a run of more than two marks.
TEST(JsonTokenizer, SortsALongRunOfMarks) {
  std::string above;
  std::string below;
  for (int i = 0; i < 2048; ++i) {
    above += "\u0301";
    below += "\u0323";
  }
  const JsonTokenizer tokenizer = ParseTokenizer(TinyFile());
  EXPECT_TRUE(Spell(tokenizer, tokenizer.Encode("q" + above + below)) == "q" + below + above);
}

TEST(JsonTokenizer, RefusesOtherPipelines) {
  const std::vector<std::pair<std::string, Json>> changes = {
      {"/normalizer", nullptr},
      {"/normalizer/type", "NFKC"},
      {"/pre_tokenizer/type", "Metaspace"},
      {"/pre_tokenizer/pretokenizers/0/pattern/Regex", "\\s+"},
      {"/pre_tokenizer/pretokenizers/0/behavior", "Removed"},
      {"/pre_tokenizer/pretokenizers/0/invert", true},
      {"/pre_tokenizer/pretokenizers/1/add_prefix_space", true},
      {"/pre_tokenizer/pretokenizers/1/use_regex", true},
      {"/pre_tokenizer/pretokenizers/2", {{"type", "Digits"}}},
      {"/model/type", "Unigram"},
      {"/model/dropout", 0.1},
      {"/model/continuing_subword_prefix", "##"},
      {"/model/ignore_merges", true}};
  for (const auto& [pointer, value] : changes) {
    EXPECT_TRUE(IsRefused(ErrorKind::kUnsupported, pointer, TinyFileWith(pointer, value)));
  }
  EXPECT_TRUE(
      IsRefused(ErrorKind::kUnsupported, "added token 5", TinyFileWith("/added_tokens/0/id", 5)));
}

TEST(JsonTokenizer, RefusesWhatIsNoTokenizerFile) {
  for (const char* json : {"", "[]", "{}", "<html>", "\"\xFF\""}) {
    EXPECT_TRUE(IsRefused(ErrorKind::kCorrupt, "not a valid", json)) << json;
  }
  EXPECT_TRUE(IsRefused(ErrorKind::kCorrupt, "not a valid", TinyFile().substr(0, 5000)));
}

TEST(JsonTokenizer, RefusesDamagedTokensAndMerges) {
  struct Damage {
    std::string pointer;
    Json value;
    std::string_view phrase;
  };
  const std::vector<Damage> damages = {{"/model/vocab", Json::object(), "byte 0x00"},
                                       {"/model/vocab/a", -1, "not a valid"},
                                       {"/model/vocab/a", 0, "is taken"},
                                       {"/model/vocab/a", 1'000'000, "leaves a gap"},
                                       {"/model/vocab", {{"", 0}}, "is empty"},
                                       {"/model/vocab", {{"你", 0}}, "does not spell bytes"},
                                       {"/model/merges", nullptr, "not a valid"},
                                       {"/model/merges/0", "he", "not a pair"},
                                       {"/model/merges/0", {"t", "h", "e"}, "not a pair"},
                                       {"/model/merges/0", {1, 2}, "not a valid"},
                                       {"/model/merges/0", "t h e", "does not spell bytes"},
                                       {"/model/merges/0", "z z", "lacks"},
                                       {"/model/merges/0", " he", "lacks"}};
  for (const auto& [pointer, value, phrase] : damages) {
    EXPECT_TRUE(IsRefused(ErrorKind::kCorrupt, phrase, TinyFileWith(pointer, value))) << value;
  }
  std::string repeated = TinyFile();
  repeated.replace(repeated.find(R"("b":)"), 4, R"("a":)");
  EXPECT_TRUE(IsRefused(ErrorKind::kCorrupt, "twice", repeated));
}

}  // namespace
}  // namespace deltafin::text
