#include "text/tokenizer/tokenizer.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <limits>

#include "support/errors.h"
#include "text/chat/chat_format.h"
#include "text/reply/reply_parser.h"
#include "text/seeded.h"
#include "text/tokenizer/pretokenizer.h"
#include "text/tokenizers.h"

namespace deltafin::text {
namespace {

using Mode = Tokenizer::Mode;
using Ids = std::vector<TokenId>;

constexpr TokenId kFirstSpecial = 2304;

constexpr auto kFragments = std::to_array<std::string_view>(
    {"the",  " capital", "The",        "ABC",   "'s",       "'LL", " ",      "  ",   "\n",
     "\r\n", "\t",       "7",          "2024",  "?!",       "é",   "\u0301", "你好", "〇",
     "🐟",   "\u00A0",   "\U0010FFFF", "[BOS]", "<|open|>", "<|",  "|>"});

TEST(Tokenizer, TakesItsSizeAndSpecialsFromTheFiles) {
  const Tokenizer& tokenizer = MiniTokenizer();
  EXPECT_EQ(tokenizer.size(), 2560);
  EXPECT_EQ(tokenizer.FindSpecial("[BOS]"), kFirstSpecial);
  EXPECT_EQ(tokenizer.FindSpecial("<|reserved_token_2312|>"), 2312);
  EXPECT_EQ(tokenizer.FindSpecial("<|reserved_token_2304|>"), std::nullopt);
  EXPECT_EQ(tokenizer.FindSpecial("the"), std::nullopt);
  EXPECT_EQ(tokenizer.TokenBytes(2559), "[PAD]");
  EXPECT_EQ(StopIds(tokenizer), (Ids{2306, 2305}));
}

TEST(Tokenizer, RoundTripsAnyText) {
  for (uint32_t seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    const std::string text = RandomText(random, kFragments, 30);
    const Ids ordinary = MiniTokenizer().Encode(text, Mode::kOrdinary);
    ASSERT_EQ(MiniTokenizer().Decode(ordinary), text) << "seed " << seed;
    ASSERT_TRUE(std::ranges::all_of(ordinary, [](TokenId id) { return id < kFirstSpecial; }));
    ASSERT_EQ(MiniTokenizer().Decode(MiniTokenizer().Encode(text, Mode::kSpecial)), text);
  }
}

// Byte-pair encoding as it is defined, in quadratic time.
Ids MergePlainly(const TokenTable& ranks, std::string_view piece) {
  constexpr TokenId kNone = std::numeric_limits<TokenId>::max();
  const auto rank = [&](std::string_view bytes) { return ranks.Find(bytes).value_or(kNone); };
  if (rank(piece) != kNone) return {rank(piece)};
  std::vector<std::string> parts;
  for (const char byte : piece) parts.emplace_back(1, byte);
  while (parts.size() > 1) {
    Ids pairs;
    for (size_t i = 1; i < parts.size(); ++i) pairs.push_back(rank(parts[i - 1] + parts[i]));
    const size_t best = std::ranges::min_element(pairs) - pairs.begin();
    if (pairs[best] == kNone) break;
    parts[best] += parts[best + 1];
    parts.erase(parts.begin() + best + 1);
  }
  Ids ids;
  for (const std::string& part : parts) ids.push_back(rank(part));
  return ids;
}

TEST(Tokenizer, MergesAsThePlainAlgorithmDoes) {
  const TokenTable ranks = ReadTokenizerFiles(MiniPath("")).ranks;
  constexpr auto kLetters = std::to_array<std::string_view>({"e", "l", "o", "s", "th", "in", "ar"});
  for (uint32_t seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const std::string word = "a" + RandomText(random, kLetters, 40);
    ASSERT_EQ(MiniTokenizer().Encode(word, Mode::kOrdinary), MergePlainly(ranks, word)) << word;
  }
}

TEST(Tokenizer, CutsLongRunsAndChunksByCharacters) {
  const auto sizes = [](const std::string& text) {
    std::vector<size_t> result;
    for (const std::string_view part : SplitIntoParts(text)) result.push_back(part.size());
    return result;
  };
  EXPECT_EQ(sizes("é " + std::string(50'001, 'a')), (std::vector<size_t>{25'003, 25'000, 1}));
  std::string words;
  for (int i = 0; i < 200'001; ++i) words += "é ";
  EXPECT_EQ(sizes(words), (std::vector<size_t>{600'000, 3}));
}

TEST(Tokenizer, RefusesInvalidUtf8) {
  for (const char* text : {"ab\xFF", "ab\xC0\x80", "ab\xED\xA0\x80", "ab\xF4\x90\x80\x80",
                           "ab\xE0\x9F\xBF", "ab\xE4\xBD"}) {
    EXPECT_TRUE(FailsWith(ErrorKind::kInvalidInput, {"not valid UTF-8", "byte 3"},
                          [&] { MiniTokenizer().Encode(text, Mode::kOrdinary); }));
  }
}

TEST(Tokenizer, ShowsUnknownIdsAsReplacementCharacters) {
  EXPECT_EQ(MiniTokenizer().Decode(Ids{2560, -1, std::numeric_limits<TokenId>::max()}),
            "\uFFFD\uFFFD\uFFFD");
}

TEST(StreamDecoder, HoldsBackAnUnfinishedCharacter) {
  const Ids ids = MiniTokenizer().Encode("\U0001F9A4", Mode::kOrdinary);
  ASSERT_GT(ids.size(), 1);
  StreamDecoder decoder(MiniTokenizer());
  for (size_t i = 0; i + 1 < ids.size(); ++i) EXPECT_EQ(decoder.Push(ids[i]), "");
  EXPECT_EQ(decoder.Push(ids.back()), "\U0001F9A4");
  EXPECT_EQ(decoder.Push(ids[0]), "");
  EXPECT_EQ(decoder.Finish(), "\uFFFD");
  EXPECT_EQ(decoder.Finish(), "");
}

TEST(Utf8Stream, ReplacesEachMaximalInvalidSubpartWhereverTheBytesAreCut) {
  const std::string_view bytes = "x\xF1\x80\x80\xE1\x80\xC2y\x80z\xED\xA0\x80é\xF0\x9F";
  for (size_t cut = 0; cut <= bytes.size(); ++cut) {
    Utf8Stream stream;
    std::string text = stream.Push(bytes.substr(0, cut));
    text += stream.Push(bytes.substr(cut));
    EXPECT_EQ(text + stream.Finish(), "x\uFFFD\uFFFD\uFFFDy\uFFFDz\uFFFD\uFFFD\uFFFDé\uFFFD");
  }
}

class TokenizerFolder : public testing::Test {
 protected:
  Tokenizer Load() const {
    Spit(folder / "tiktoken.model", ranks);
    Spit(folder / "tokenizer_config.json", config);
    return Tokenizer::Load(folder.path());
  }

  testing::AssertionResult IsCorrupt(std::initializer_list<std::string_view> phrases) const {
    return FailsWith(ErrorKind::kCorrupt, phrases, [&] { Load(); });
  }

  static void Replace(std::string& text, std::string_view from, std::string_view to) {
    text.replace(text.find(from), from.size(), to);
  }

  TempFolder folder;
  std::string ranks = Slurp(MiniPath("tiktoken.model"));
  std::string config = Slurp(MiniPath("tokenizer_config.json"));
};

TEST_F(TokenizerFolder, MayHaveWindowsLineEndsAndByteOrderMarks) {
  for (std::string* text : {&ranks, &config}) {
    std::string saved = "\xEF\xBB\xBF";
    for (const char c : *text) saved += c == '\n' ? "\r\n" : std::string(1, c);
    *text = saved + "\r\n";
  }
  const ChatRequest request = MakeChatRequest("What is the capital of France?");
  EXPECT_EQ(EncodePrompt(Load(), request), EncodePrompt(MiniTokenizer(), request));
}

TEST_F(TokenizerFolder, NamesAMissingFile) {
  const auto load = [&] { Tokenizer::Load(folder.path()); };
  EXPECT_TRUE(FailsWith(ErrorKind::kNotFound, {"tiktoken.model is missing"}, load));
  Spit(folder / "tiktoken.model", ranks);
  EXPECT_TRUE(FailsWith(ErrorKind::kNotFound, {"tokenizer_config.json is missing"}, load));
}

TEST_F(TokenizerFolder, RecognisesAGitLfsPointer) {
  ranks = "version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 2795286\n";
  EXPECT_TRUE(IsCorrupt({"tiktoken.model", "git lfs pull"}));
}

TEST_F(TokenizerFolder, RefusesDamagedRanks) {
  const std::string whole = ranks;
  for (const char* line :
       {"!!!! 2304", "enp6eg 2304", "==== 2304", "enp-eg== 2304", "enp6eg==", "enp6eg== 7"}) {
    ranks = whole + line;
    EXPECT_TRUE(IsCorrupt({"tiktoken.model is damaged", "line 2305"})) << line;
  }
  ranks = whole + "YQ== 2304";
  EXPECT_TRUE(IsCorrupt({"line 2305 repeats a token"}));
  ranks = whole.substr(0, whole.rfind('\n', whole.size() - 2) + 1);
  EXPECT_TRUE(IsCorrupt({"has 2303 tokens", "cut short"}));
  ranks = "YQ== 0\n";
  EXPECT_TRUE(IsCorrupt({"no token for the byte 0x00"}));
  ranks = "";
  EXPECT_TRUE(IsCorrupt({"it is empty"}));
  ranks = std::string(100, '\0');
  EXPECT_TRUE(IsCorrupt({"not a text file"}));
}

TEST_F(TokenizerFolder, RefusesADamagedConfig) {
  Replace(config, "<|close|>", "<|open|>");
  EXPECT_TRUE(IsCorrupt({"tokenizer_config.json", "<|open|> twice"}));
  config = "{\n\"added_tokens_decoder\": {";
  EXPECT_TRUE(IsCorrupt({"tokenizer_config.json", "line 2"}));
  config = "[]";
  EXPECT_TRUE(IsCorrupt({"no added_tokens_decoder"}));
  config = R"({"added_tokens_decoder": {"2304": {"content": ""}}})";
  EXPECT_TRUE(IsCorrupt({"added token '2304'"}));
  config = R"({"added_tokens_decoder": {"163584": {"content": "[BOS]"}}})";
  EXPECT_TRUE(IsCorrupt({"163584", "another model"}));
}

TEST_F(TokenizerFolder, WithoutTheMarkersServesOnlyRawPrompts) {
  Replace(config, "<|open|>", "<|im_user|>");
  const Tokenizer tokenizer = Load();
  const ChatRequest raw = MakeRawRequest("Hello");
  EXPECT_EQ(EncodePrompt(tokenizer, raw), EncodePrompt(MiniTokenizer(), raw));
  EXPECT_FALSE(ReplyParser(tokenizer, raw).stopped());
  const ChatRequest chat = MakeChatRequest("Hello");
  EXPECT_TRUE(FailsWith(ErrorKind::kUnsupported, {"tokenizer_config.json", "<|open|>", "raw"},
                        [&] { EncodePrompt(tokenizer, chat); }));
  EXPECT_TRUE(FailsWith(ErrorKind::kUnsupported, {"<|open|>"},
                        [&] { ReplyParser(tokenizer, chat).stopped(); }));
}

}  // namespace
}  // namespace deltafin::text
