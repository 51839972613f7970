#include <fmt/format.h>
#include <gtest/gtest.h>

#include "support/errors.h"
#include "text/chat/thinking_fields.h"
#include "text/reply/thinking_budget.h"
#include "text/requests.h"
#include "text/tokenizers.h"

namespace deltafin::text {
namespace {

ChatRequest AskingWith(std::string_view fields) {
  return ParseChatRequest(fmt::format(R"({{"messages": [{{"role": "user"}}], {}}})", fields));
}

TEST(Thinking, ADefaultEffortFillsInOnlyWhatTheRequestLeavesOpen) {
  const auto efforts = [](std::string_view fields) {
    std::string names;
    for (const ReasoningEffort effort : {ReasoningEffort::kNone, ReasoningEffort::kHigh}) {
      ChatRequest request = AskingWith(fields);
      ApplyDefaultEffort(effort, request);
      names += fmt::format("{} ", ReasoningEffortName(request.effort));
    }
    return names;
  };
  EXPECT_EQ(efforts(R"("model": "any")"), "none high ");
  EXPECT_EQ(efforts(R"("reasoning_effort": "max")"), "max max ");
  EXPECT_EQ(efforts(R"("thinking": {"type": "enabled"})"), "low high ");
  EXPECT_EQ(efforts(R"("chat_template_kwargs": {"enable_thinking": true})"), "low high ");
  EXPECT_EQ(efforts(R"("chat_template_kwargs": {"thinking": false})"), "none none ");
  EXPECT_EQ(efforts(R"("chat_template_kwargs": {"thinking_effort": "low"})"), "low low ");
  EXPECT_TRUE(FailsWith(ErrorKind::kUnsupported, {"`chat_template_kwargs.mood`"},
                        [] { AskingWith(R"("chat_template_kwargs": {"mood": 1})"); }));
}

// What a model that wants to write `wish` is allowed to.
std::string WithinBudget(size_t tokens, const std::string& wish, bool begins_in_thinking = true) {
  ThinkingBudget budget(MiniTokenizer(), tokens, begins_in_thinking);
  std::vector<TokenId> written;
  for (const TokenId wished : MiniTokenizer().Encode(wish, Tokenizer::Mode::kSpecial)) {
    while (const std::optional<TokenId> forced = budget.ForcedToken())
      budget.Push(written.emplace_back(*forced));
    budget.Push(written.emplace_back(wished));
  }
  return MiniTokenizer().Decode(written);
}

TEST(Thinking, ABudgetLeadsToTheAnswerAndLeavesThatAlone) {
  const std::string to_answer = "<|close|>think<|sep|><|open|>response<|sep|>";
  EXPECT_EQ(WithinBudget(0, "a.b"), to_answer + "a.b");
  EXPECT_EQ(WithinBudget(2, "a.b.c"), "a." + to_answer + "b.c");
  EXPECT_EQ(WithinBudget(2, "a" + to_answer + "b.c"), "a" + to_answer + "b.c");
  EXPECT_EQ(WithinBudget(0, "a.b", /*begins_in_thinking=*/false), "a.b");
  const std::string again = "a" + to_answer + "<|open|>think<|sep|>b";
  EXPECT_EQ(WithinBudget(2, again + ".c"), again + to_answer + ".c");
}

}  // namespace
}  // namespace deltafin::text
