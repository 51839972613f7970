#include <gmock/gmock.h>

#include "api/client.h"

namespace deltafin::api {
namespace {

const Api& responses = kResponsesApi;

TEST(Responses, ItemsOfOneTurnBecomeOneMessage) {
  EXPECT_EQ(History(responses, R"("instructions": "Be brief", "input": [
      {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
      {"type": "reasoning", "content": [{"text": "Hm"}], "summary": [{"text": "unread"}]},
      {"role": "assistant", "content": "Wait"},
      {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"},
      {"type": "function_call_output", "call_id": "1", "output": "done"}])"),
            "system: Be brief | user: Hi | assistant: (Hm) Wait [f {}] | tool f: done");
}

TEST(Responses, PiecesOfACutOffReplyAreJoinedAndContinued) {
  const char* pieces = R"("input": [
      {"role": "assistant", "content": "Pa", "status": "incomplete"},
      {"role": "assistant", "content": "r", "status": "incomplete"}])";
  EXPECT_EQ(History(responses, pieces), "assistant: Par");
  EXPECT_TRUE(Parse(responses, pieces).chat.continues);
}

TEST(Responses, ARefusalNamesItsField) {
  EXPECT_EQ(Refusal(responses, R"("input": [])"), "400 input");
  EXPECT_EQ(Refusal(responses, R"("n": 2)"), "400 n");
  EXPECT_EQ(Refusal(responses, R"("previous_response_id": "resp_1")"),
            "400 previous_response_id unsupported_parameter");
  EXPECT_EQ(Refusal(responses, R"("input": [{"id": "msg_1"}])"),
            "400 input[0] unsupported_parameter");
  EXPECT_EQ(Refusal(responses, R"("tools": [{"type": "shell"}, {"type": "shell"}])"),
            "400 tools[1].type");
}

TEST(Responses, AnUnknownItemIsRefusedOnlyBeforeTheFirstReply) {
  EXPECT_EQ(Refusal(responses, R"("input": [{"type": "novel"}])"), "400 input[0].type");
  EXPECT_THAT(Parse(responses, R"("input": [{"role": "assistant", "content": "a"},
                                            {"type": "novel"}])")
                  .chat.left_out,
              testing::ElementsAre("input[1]"));
}

TEST(Responses, AHostedToolIsLeftOutUnlessItMustBeCalled) {
  EXPECT_THAT(Parse(responses, R"("tools": [{"type": "web_search"}])").chat.left_out,
              testing::ElementsAre("tools[0]"));
  EXPECT_EQ(Refusal(responses, R"("tools": [{"type": "web_search"}], "tool_choice": "required")"),
            "400 tool_choice unsupported_parameter");
}

TEST(Responses, ToolsAreDeclaredAndWithdrawnWhereTheHistoryChangesThem) {
  const char* fields = R"("tools": [{"type": "function", "name": "f"}], "input": [
      {"role": "user", "content": "Hi"},
      {"type": "configuration_update",
       "tools": {"replace": [{"definition": {"type": "function", "name": "g"}}]}}])";
  EXPECT_EQ(History(responses, fields),
            "user: Hi | system: [These tools are no longer available: f] | system: +g");
  EXPECT_EQ(Parse(responses, fields).chat.tool_choice.allowed, std::set<std::string>{"g"});
}

TEST(Responses, TheStreamAddsUpToTheWholeReply) {
  const Written reply = Generate(responses, "", kFullScript);
  EXPECT_EQ(At(reply.whole, "output/0/content/0/text"), "Let me see.");
  EXPECT_EQ(reply.Joined("delta", "response.reasoning_text.delta"), "Let me see.");
  EXPECT_EQ(At(reply.whole, "output/1/content/0/text"), "It is 🐟.");
  EXPECT_EQ(reply.Joined("delta", "response.output_text.delta"), "It is 🐟.");
  EXPECT_EQ(At(reply.whole, "output/2/arguments"), R"({"k": "two words"})");
  EXPECT_EQ(reply.Joined("delta", "response.function_call_arguments.delta"),
            R"({"k": "two words"})");
  EXPECT_EQ(reply.Joined("response", "response.completed"), At(reply.whole, ""));
}

TEST(Responses, EventsAreNumberedAndCloseEachItemAsItIsInTheWholeReply) {
  const Written reply = Generate(responses, "", kFullScript);
  for (size_t index = 0; index < reply.events.size(); ++index)
    EXPECT_EQ(At(reply.events[index], "sequence_number"), std::to_string(index));
  EXPECT_EQ(
      reply.Joined("item", "response.output_item.done"),
      At(reply.whole, "output/0") + At(reply.whole, "output/1") + At(reply.whole, "output/2"));
}

TEST(Responses, ALimitLeavesOnlyTheLastItemIncomplete) {
  const Written reply = Generate(responses, "", "a^think><response>b");
  EXPECT_EQ(At(reply.whole, "incomplete_details/reason"), "max_output_tokens");
  EXPECT_EQ(reply.Joined("item/status", "response.output_item.done"), "completedincomplete");
  EXPECT_EQ(At(reply.events.back(), "type"), "response.incomplete");
}

TEST(Responses, ACallGetsBackItsToolsNamespaceAndKind) {
  const Written reply = Generate(responses,
                                 R"("tools": [{"type": "namespace", "name": "n",
                    "tools": [{"type": "custom", "name": "f"}]}])",
                                 R"(^think><tools><call tool="n__f">)"
                                 R"(<argument key="input" type="string">a "b"^argument>^call>$)");
  EXPECT_EQ(At(reply.whole, "output/1/namespace"), "n");
  EXPECT_EQ(At(reply.whole, "output/1/name"), "f");
  EXPECT_EQ(At(reply.whole, "output/1/input"), R"(a "b")");
  EXPECT_EQ(reply.Joined("delta", "response.custom_tool_call_input.delta"), R"(a "b")");
}

TEST(Responses, ABuiltInCallHasTheArgumentsThatClientsRequire) {
  const Written reply = Generate(responses, R"("tools": [{"type": "local_shell"}])",
                                 R"(^think><tools><call tool="local_shell">^call>$)");
  EXPECT_EQ(At(reply.whole, "output/1/type"), "local_shell_call");
  EXPECT_EQ(At(reply.whole, "output/1/action"), R"({"type": "exec", "command": [], "env": {}})");
}

TEST(Responses, OpaqueReasoningComesBackButAnotherServersDoesNot) {
  const Written reply = Generate(responses, R"("include": ["reasoning.encrypted_content"])", "Hm");
  const auto history = [](const std::string& opaque) {
    return History(responses,
                   R"("input": [{"type": "reasoning", "encrypted_content": ")" + opaque + "\"}]");
  };
  EXPECT_EQ(history(At(reply.whole, "output/0/encrypted_content")), "assistant: (Hm)");
  EXPECT_EQ(history("gAAAAABoAnotherServers"), "assistant:");
}

}  // namespace
}  // namespace deltafin::api
