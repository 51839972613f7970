#include "draft/text_bridge.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "support/files.h"

namespace deltafin::draft {
namespace {

using Ids = std::vector<TokenId>;

class Bridge : public testing::Test {
 protected:
  Ids Ours(std::string_view text) const {
    return ours->Encode(text, text::Tokenizer::Mode::kSpecial);
  }

  // The other model is sure of `rest`, but for one step.
  Proposal Continue(std::string_view text, std::string_view rest, size_t most,
                    size_t unsure_step = SIZE_MAX) {
    const Ids start = bridge.Translate(Ours(text));
    Ids script = theirs.Encode(rest);
    script.push_back(536);  // The end of the text.
    return bridge.Continue(start, most, [&](std::span<const TokenId> ids) {
      const size_t step = ids.size() - start.size();
      std::vector<float> logits(544);
      logits[script.at(step)] = step == unsure_step ? 1 : 30;
      return logits;
    });
  }

  std::string Spell(const Proposal& proposal) const {
    std::string bytes;
    for (const DraftToken& drafted : proposal) bytes += ours->TokenBytes(drafted.token);
    return bytes;
  }

  std::shared_ptr<const text::Tokenizer> ours =
      std::make_shared<const text::Tokenizer>(text::Tokenizer::Load(MiniPath("")));
  text::JsonTokenizer theirs =
      text::JsonTokenizer::Parse(Slurp(GoldenPath("tiny-qwen/tokenizer.json")), "");
  TextBridge bridge{ours,
                    text::JsonTokenizer::Parse(Slurp(GoldenPath("tiny-qwen/tokenizer.json")), "")};
};

TEST_F(Bridge, ARightGuessAtTheTextIsARightGuessAtTheTokens) {
  const std::string rest = " Paris. France is a country<|sep|> in 1234 é.";
  const Proposal all = Continue("The capital of France is", rest, 63);
  EXPECT_TRUE(std::ranges::equal(all, Ours(rest), {}, &DraftToken::token));
  for (const DraftToken& drafted : all) EXPECT_GT(drafted.chance, 0.99);
  EXPECT_TRUE(std::ranges::equal(Continue("It", " is a the of in", 3), Ours(" is a the"), {},
                                 &DraftToken::token));
}

TEST_F(Bridge, ItStopsWhereTheOtherModelIsUnsure) {
  const Proposal proposal = Continue("It", " is a the of in", 9, 1);
  EXPECT_EQ(Spell(proposal), " is ");  // Two of its tokens.
  EXPECT_GT(proposal.front().chance, 0.99);
  EXPECT_LT(proposal.back().chance, 0.01);
}

TEST_F(Bridge, ATextThatEndsInsideACharacterSkipsOnlyThatStep) {
  const Ids ids = Ours("cafe\xCC\x81 \xF0\x9F\xA6\x86");
  EXPECT_EQ(bridge.Translate(std::span(ids).first(ids.size() - 1)), Ids());
  EXPECT_EQ(bridge.Translate(ids), theirs.Encode("caf\xC3\xA9 \xF0\x9F\xA6\x86"));
  Ids broken(ids.begin(), ids.end() - 1);
  broken.push_back(Ours(" a")[0]);
  EXPECT_FALSE(bridge.Translate(broken).empty());
}

TEST_F(Bridge, TheStartOfALongTextMovesSeldom) {
  std::string text;
  for (int i = 0; i < 1500; ++i) text += " a " + std::to_string(i);
  const Ids ids = Ours(text);
  size_t moves = 0;
  Ids last = bridge.Translate(std::span(ids).first(100));
  for (size_t length = 200; length <= 4200; length += 100) {
    const Ids next = bridge.Translate(std::span(ids).first(length));
    if (!std::ranges::equal(std::span(last).first(20), std::span(next).first(20))) ++moves;
    last = next;
  }
  EXPECT_EQ(moves, 3);
}

}  // namespace
}  // namespace deltafin::draft
