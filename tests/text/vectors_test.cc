// Against vectors recorded from Moonshot's tokenizer and renderer. They are read with another JSON
// library than the one under test.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>
#include <openssl/sha.h>

#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "support/errors.h"
#include "text/chat/chat_format.h"
#include "text/json/json_reader.h"
#include "text/reply/reply_parser.h"
#include "text/requests.h"
#include "text/tokenizer/pretokenizer.h"
#include "text/tokenizer/unicode.h"
#include "text/tokenizers.h"

namespace deltafin::text {
namespace {

using OrderedJson = nlohmann::ordered_json;
using Mode = Tokenizer::Mode;
using Ids = std::vector<TokenId>;

std::vector<std::string> GoldenLines(std::string_view name) {
  std::istringstream text(Slurp(GoldenPath(name)));
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line);) lines.push_back(line);
  return lines;
}

// The lines of tokenizer.jsonl that have this key.
std::vector<OrderedJson> TokenizerVectors(const char* key) {
  std::vector<OrderedJson> vectors;
  for (const std::string& line : GoldenLines("tokenizer.jsonl")) {
    if (OrderedJson vector = OrderedJson::parse(line); vector.contains(key))
      vectors.push_back(std::move(vector));
  }
  return vectors;
}

std::string Sha256(const Ids& ids) {
  const std::string text = fmt::format("{}", fmt::join(ids, ","));
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

TEST(UnicodeVectors, EveryCodePointHasTheClassesOfUnicode16) {
  using Class = CharacterClass;
  const std::map<std::string, uint8_t> bits = {
      {"upper", Class::kUpper}, {"lower", Class::kLower},   {"letter", Class::kCaseless},
      {"mark", Class::kMark},   {"number", Class::kNumber}, {"space", Class::kSpace},
      {"han", Class::kHan}};
  std::vector<uint8_t> expected(0x110000);
  std::istringstream listing(Slurp(GoldenPath("unicode-classes.txt")));
  std::string name;
  for (uint32_t first = 0, last = 0; listing >> name >> std::hex >> first >> last;) {
    for (uint32_t code = first; code <= last; ++code) expected[code] |= bits.at(name);
  }
  for (uint32_t code = 0; code < expected.size(); ++code) {
    ASSERT_EQ(ClassesOf(code), expected[code]) << "U+" << std::hex << code;
  }
}

TEST(TokenizerVectors, Pieces) {
  const std::vector<OrderedJson> vectors = TokenizerVectors("text");
  ASSERT_EQ(vectors.size(), 142);
  for (const OrderedJson& vector : vectors) {
    const std::string text = vector["text"];
    std::vector<std::string> pieces;
    for (size_t at = 0; at < text.size(); at += pieces.back().size()) {
      pieces.push_back(text.substr(at, FirstPieceSize(std::string_view(text).substr(at))));
    }
    EXPECT_EQ(pieces, vector["pieces"].get<std::vector<std::string>>()) << vector["name"];
  }
}

TEST(TokenizerVectors, IdsInBothModes) {
  SKIP_WITHOUT_RELEASED_FILES();
  const Tokenizer& tokenizer = ReleasedTokenizer();
  EXPECT_EQ(tokenizer.size(), 163840);
  EXPECT_EQ(StopIds(tokenizer), (Ids{163586, 163585}));
  for (const OrderedJson& vector : TokenizerVectors("text")) {
    SCOPED_TRACE(vector["name"].dump());
    const std::string text = vector["text"];
    const Ids ordinary = vector["ids"];
    const Ids special = vector.value("ids_special", ordinary);
    EXPECT_EQ(tokenizer.Encode(text, Mode::kOrdinary), ordinary);
    EXPECT_EQ(tokenizer.Encode(text, Mode::kSpecial), special);
    EXPECT_EQ(tokenizer.Decode(ordinary), text);
    EXPECT_EQ(tokenizer.Decode(special), text);
  }
}

TEST(TokenizerVectors, LongTexts) {
  SKIP_WITHOUT_RELEASED_FILES();
  const std::vector<OrderedJson> vectors = TokenizerVectors("repeat");
  ASSERT_EQ(vectors.size(), 11);
  for (const OrderedJson& vector : vectors) {
    SCOPED_TRACE(vector["name"].dump());
    std::string text;
    for (const OrderedJson& run : vector["repeat"]) {
      for (int left = run[1]; left > 0; --left) text += run[0].get<std::string>();
    }
    for (const Mode mode : {Mode::kOrdinary, Mode::kSpecial}) {
      const std::string suffix = mode == Mode::kSpecial ? "_special" : "";
      const Ids ids = ReleasedTokenizer().Encode(text, mode);
      EXPECT_EQ(ids.size(), vector["count" + suffix].get<size_t>());
      EXPECT_EQ(Sha256(ids), vector["sha256" + suffix].get<std::string>());
    }
  }
}

struct ChatVector {
  OrderedJson expected;
  std::string request;  // Cut out of the line, as printing it again would respell its numbers.
  std::vector<ImageSize> images;
};

std::vector<ChatVector> ChatVectors(bool errors) {
  std::vector<ChatVector> vectors;
  for (const std::string& line : GoldenLines("chat.jsonl")) {
    ChatVector vector{OrderedJson::parse(line)};
    if (vector.expected.contains("error") != errors) continue;
    for (const auto& member : ReadLooseJsonObject(line).value_or(std::vector<JsonMemberText>())) {
      if (member.key == "request") vector.request = member.text;
    }
    for (const OrderedJson& size : vector.expected.value("image_sizes", OrderedJson::array())) {
      vector.images.push_back({size[0], size[1]});
    }
    vectors.push_back(std::move(vector));
  }
  return vectors;
}

TEST(ChatVectors, TextAndSegments) {
  const std::vector<ChatVector> vectors = ChatVectors(/*errors=*/false);
  ASSERT_EQ(vectors.size(), 46);
  for (const auto& [expected, request, images] : vectors) {
    SCOPED_TRACE(expected["name"].dump());
    std::string text;
    OrderedJson segments = OrderedJson::array();
    for (const PromptSegment& segment : RenderChat(ParseChatRequest(request), images)) {
      text += segment.text;
      segments.push_back(OrderedJson::array({segment.text, segment.mode == Mode::kSpecial}));
    }
    EXPECT_EQ(text, expected["text"].get<std::string>());
    EXPECT_EQ(segments.dump(), expected["segments"].dump());
  }
}

TEST(ChatVectors, Ids) {
  SKIP_WITHOUT_RELEASED_FILES();
  for (const auto& [expected, request, images] : ChatVectors(/*errors=*/false)) {
    EXPECT_EQ(EncodePrompt(ReleasedTokenizer(), ParseChatRequest(request), images),
              expected["ids"].get<Ids>())
        << expected["name"];
  }
}

TEST(ChatVectors, Errors) {
  const std::vector<ChatVector> vectors = ChatVectors(/*errors=*/true);
  ASSERT_EQ(vectors.size(), 2);
  for (const ChatVector& vector : vectors) {
    EXPECT_TRUE(FailsWith(ErrorKind::kInvalidInput, {"`messages["}, [&] {
      RenderChat(ParseChatRequest(vector.request));
    })) << vector.expected["name"];
  }
}

void ExpectMessage(const Reply& reply, const OrderedJson& expected) {
  OrderedJson message = OrderedJson::parse(ReplyToJson(reply));
  if (message.contains("tool_calls")) {
    for (OrderedJson& call : message["tool_calls"]) {
      const OrderedJson function = call["function"];
      call = {{"name", function["name"]},
              {"arguments", OrderedJson::parse(function["arguments"].get<std::string>())}};
    }
  }
  EXPECT_EQ(message.size(), expected.size());
  for (const auto& member : expected.items()) {
    EXPECT_EQ(message[member.key()].dump(), member.value().dump());
  }
}

TEST(MiniVectors, PromptsAndReplies) {
  const Tokenizer& tokenizer = MiniTokenizer();
  const OrderedJson cases = OrderedJson::parse(Slurp(GoldenPath("mini-k3-expected.json")))["cases"];
  ASSERT_EQ(cases.size(), 16);
  for (const OrderedJson& expected : cases) {
    SCOPED_TRACE(expected["name"].dump());
    const ChatRequest request = ParseChatRequest(expected["request"].dump());
    EXPECT_EQ(EncodePrompt(tokenizer, request), expected["prompt_ids"].get<Ids>());

    const Ids ids = expected["greedy_ids"];
    const std::string text = expected["text"];
    EXPECT_EQ(tokenizer.Decode(std::span(ids).first(ids.size() - 1)), text);
    ReplyParser parser(tokenizer, request);
    for (const TokenId id : ids) {
      EXPECT_FALSE(parser.stopped());
      parser.Push(id);
    }
    EXPECT_TRUE(parser.stopped());
    EXPECT_EQ(FinishReasonName(parser.finish_reason()),
              expected["finish_reason"].get<std::string>());
    ASSERT_EQ(request.is_chat(), expected.contains("message"));
    if (request.is_chat()) {
      ExpectMessage(parser.reply(), expected["message"]);
    } else {
      EXPECT_EQ(parser.reply().content, text);
    }
  }
}

}  // namespace
}  // namespace deltafin::text
