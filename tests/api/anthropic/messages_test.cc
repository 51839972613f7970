#include <gmock/gmock.h>

#include "api/client.h"

namespace deltafin::api {
namespace {

const Api& messages = kMessagesApi;
constexpr std::string_view kThinks = R"("thinking": {"type": "adaptive"})";

TEST(Messages, ResultsComeBeforeTheUsersTextAndSayThatTheyFailed) {
  EXPECT_EQ(History(messages, R"("messages": [
      {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm"},
                                        {"type": "tool_use", "id": "1", "name": "f", "input": {}}]},
      {"role": "user", "content": [{"type": "text", "text": "Well?"},
          {"type": "tool_result", "tool_use_id": "1", "content": "no", "is_error": true}]}])"),
            "assistant: (Hm) [f {}] | tool f: Error:  no | user: Well?");
}

TEST(Messages, TheBillingLineIsDroppedFromTheSystemPrompt) {
  EXPECT_EQ(History(messages, R"("system": "x-anthropic-billing-header: 1\n\nBe brief")"),
            "system: Be brief | user: Hi");
}

TEST(Messages, TheAssistantsLastMessagesAreJoinedAndContinued) {
  const char* pieces = R"("messages": [{"role": "assistant", "content": "Pa"},
                                       {"role": "assistant", "content": "r"}])";
  EXPECT_EQ(History(messages, pieces), "assistant: Par");
  EXPECT_TRUE(Parse(messages, pieces).chat.continues);
}

TEST(Messages, ARefusalNamesItsField) {
  EXPECT_EQ(Refusal(messages, R"("messages": [{"role": "tool", "content": ""}])"),
            "400 messages[0].role");
  EXPECT_EQ(Refusal(messages, R"("tools": [{"name": "f"}])"), "400 tools[0].input_schema");
  EXPECT_EQ(Refusal(messages, R"("tool_choice": {"type": "any"})"), "400 tool_choice");
  EXPECT_EQ(Refusal(messages, R"("stop": "a")"), "400 stop unsupported_parameter");
  EXPECT_EQ(Refusal(messages, R"("tools": [{"type": "computer_20250124", "name": "c"}])"),
            "400 tools[0].type unsupported_parameter");
}

TEST(Messages, AnUnreadableFileIsRefusedOnlyInTheNewestMessage) {
  const std::string start = R"("messages": [{"role": "user", "content": [
      {"type": "document", "source": {"type": "base64"}}]})";
  EXPECT_EQ(Refusal(messages, start + "]"), "400 messages[0].content[0] unsupported_parameter");
  const char* rest =
      R"(, {"role": "assistant", "content": "a"}, {"role": "user", "content": "b"}])";
  EXPECT_THAT(Parse(messages, start + rest).chat.left_out,
              testing::ElementsAre("messages[0].content[0]"));
}

TEST(Messages, ThinkingIsOffUnlessAskedForAndItsBudgetSetsTheEffort) {
  const auto effort = [](const std::string& budget) {
    return Parse(messages, R"("thinking": {"type": "enabled", "budget_tokens": )" + budget + "}")
        .chat.effort;
  };
  EXPECT_FALSE(Parse(messages).chat.thinks());
  EXPECT_EQ(effort("4095"), text::ReasoningEffort::kLow);
  EXPECT_EQ(effort("4096"), text::ReasoningEffort::kHigh);
  EXPECT_EQ(effort("16384"), text::ReasoningEffort::kMax);
}

TEST(Messages, ADeferredToolIsDeclaredWhereItIsLoaded) {
  const char* fields = R"("tools": [{"name": "f", "input_schema": {}, "defer_loading": true}],
      "messages": [{"role": "user", "content": [{"type": "tool_reference", "tool_name": "f"}]}])";
  EXPECT_EQ(History(messages, fields), "user: f\n | system: +f");
  EXPECT_TRUE(Parse(messages, fields).chat.tools.items.empty());
}

TEST(Messages, TheStreamAddsUpToTheWholeReply) {
  const Written reply = Generate(messages, kThinks, kFullScript);
  EXPECT_EQ(
      At(reply.whole, "content"),
      R"([{"type": "thinking", "thinking": "Let me see.", "signature": "deltafin"}, )"
      R"({"type": "text", "text": "It is 🐟."}, )"
      R"({"type": "tool_use", "id": "call_1_0_1", "name": "f", "input": {"k": "two words"}}])");
  EXPECT_EQ(reply.Joined("delta/thinking"), "Let me see.");
  EXPECT_EQ(reply.Joined("delta/text"), "It is 🐟.");
  EXPECT_EQ(reply.Joined("delta/partial_json"), R"({"k": "two words"})");
  EXPECT_EQ(reply.Joined("index", "content_block_stop"), "012");
  EXPECT_EQ(reply.Joined("delta/stop_reason"), "tool_use");
  EXPECT_EQ(At(reply.events.back(), "type"), "message_stop");
}

TEST(Messages, InputTokensLeaveOutTheCachedOnes) {
  const Written reply = Generate(messages, "", "a");
  EXPECT_EQ(At(reply.whole, "usage/input_tokens"), "6");
  EXPECT_EQ(At(reply.whole, "usage/cache_read_input_tokens"), "4");
  EXPECT_EQ(reply.Joined("usage"), At(reply.whole, "usage"));
}

TEST(Messages, TheStopReasonTellsAStopStringFromTheEndAndTheLimit) {
  const char* fields = R"("stop_sequences": ["!"])";
  EXPECT_EQ(At(Generate(messages, fields, "a!b").whole, "stop_sequence"), "!");
  EXPECT_EQ(At(Generate(messages, fields, "a$").whole, "stop_reason"), "end_turn");
  EXPECT_EQ(At(Generate(messages, fields, "a").whole, "stop_reason"), "max_tokens");
}

TEST(Messages, OmittedThinkingTravelsInTheSignature) {
  const Written reply =
      Generate(messages, R"("thinking": {"type": "adaptive", "display": "omitted"})", "Hm");
  EXPECT_EQ(At(reply.whole, "content/0/thinking") + reply.Joined("delta/thinking"), "");
  EXPECT_EQ(reply.Joined("delta/signature"), At(reply.whole, "content/0/signature"));
  EXPECT_EQ(History(messages, R"("messages": [{"role": "assistant", "content": )" +
                                  At(reply.whole, "content") + "}]"),
            "assistant: (Hm)");
}

}  // namespace
}  // namespace deltafin::api
