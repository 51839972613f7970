#include "text/chat/history.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include "support/errors.h"
#include "text/chat/chat_format.h"
#include "text/chat/tool_results.h"
#include "text/requests.h"

namespace deltafin::text {
namespace {

// Each of `calls` is an id and a tool's name.
ChatMessage Calling(std::vector<ToolCall> calls) {
  return {.role = ChatRole::kAssistant, .tool_calls = std::move(calls)};
}

ChatMessage ResultOf(std::string id, std::string name = "") {
  return {.role = ChatRole::kTool, .name = std::move(name), .tool_call_id = std::move(id)};
}

// Each result's tool and text. That is its id, at first.
std::string Arranged(std::vector<ChatMessage> messages,
                     void (*arrange)(std::vector<ChatMessage>&) = ArrangeResults) {
  for (ChatMessage& message : messages) message.content = {{message.tool_call_id}};
  arrange(messages);
  std::vector<std::string> shown;
  for (const ChatMessage& message : messages) {
    std::string& text = shown.emplace_back(ChatRoleName(message.role));
    if (message.role != ChatRole::kTool) continue;
    text = message.name + ":";
    for (const ContentPart& part : message.content) text += part.text;
  }
  return fmt::format("{}", fmt::join(shown, " "));
}

TEST(History, ResultsAreNamedByIdOverTheWholeHistory) {
  const ChatMessage f = Calling({{"a", "f"}});
  const ChatMessage g = Calling({{"b", "g"}});
  EXPECT_EQ(Arranged({f, g, ResultOf("a", "stale"), ResultOf("b")}, NameResults),
            "assistant assistant f:a g:b");
  EXPECT_EQ(Arranged({ResultOf("b"), f, g}), "g:b assistant assistant");
  EXPECT_EQ(
      Arranged({f, ResultOf("a"), Calling({{"a", "h"}, {"a", "i"}}), ResultOf("a"), ResultOf("a")}),
      "assistant f:a assistant h:a i:a");
}

TEST(History, AResultWithoutACallTakesNoOtherCallsNameOrPlace) {
  const std::vector<ChatMessage> mixed = {Calling({{"a", "f"}, {"b", "g"}}), ResultOf("lost"),
                                          ResultOf("b"), ResultOf("x", "h")};
  EXPECT_EQ(Arranged(mixed), "assistant g:b unknown_tool:lost h:x");
  EXPECT_EQ(Arranged(mixed, NameResults), "assistant :lost :b h:x");
}

TEST(History, ResultsOfOneToolCannotBeMixedUp) {
  const ChatMessage both = Calling({{"a", "f"}, {"b", "f"}});
  const ChatMessage first = Calling({{"a", "f", "{1}"}});
  const ChatMessage second = Calling({{"b", "f", "{2}"}});
  const ChatMessage user = {ChatRole::kUser};
  EXPECT_EQ(Arranged({both, ResultOf("b"), user, ResultOf("a")}), "assistant f:a f:b user");
  EXPECT_EQ(Arranged({first, second, ResultOf("b"), ResultOf("a")}), "assistant f:a f:b");
  EXPECT_EQ(Arranged({both, ResultOf("b")}), "assistant f:[No result.] f:b");
  EXPECT_EQ(Arranged({both, ResultOf("a")}), "assistant f:a");
  EXPECT_EQ(Arranged({first, user, second, ResultOf("a")}),
            "assistant user assistant f:[No result.] f:[For the call with {1}]\na");
  EXPECT_EQ(Arranged({first, user, second, ResultOf("a"), ResultOf("b")}),
            "assistant user assistant f:[For the call with {2}]\nb f:[For the call with {1}]\na");
  EXPECT_EQ(Arranged({first, {ChatRole::kSystem}, second, ResultOf("a"), ResultOf("b")}),
            "system assistant f:a f:b");
  EXPECT_EQ(Arranged({Calling({{"", "f"}}), Calling({{"", "g"}}), ResultOf(""), ResultOf("")}),
            "assistant f: g:");
}

TEST(History, WithoutIdsResultsAnswerTheCallsThatAreLeft) {
  EXPECT_EQ(Arranged({Calling({{"", "f"}, {"", "g"}}), ResultOf("1"), ResultOf(""), ResultOf("")}),
            "assistant f:1 g: unknown_tool:");
  EXPECT_EQ(Arranged({Calling({{"a", "f"}, {"b", "g"}}), ResultOf(""), ResultOf("a")}),
            "assistant f:a g:");
}

std::string PromptOf(std::string_view messages, std::string_view fields = "") {
  const std::string json = fmt::format(R"({{"messages": [{}]{}}})", messages, fields);
  std::string text;
  for (const PromptSegment& segment : RenderChat(ParseChatRequest(json))) text += segment.text;
  return text;
}

TEST(History, OnlyAFileThatTheUserHasJustSentIsRefused) {
  const std::string file = R"({"role": "user", "content": [{"type": "file", "file": {}}]})";
  EXPECT_TRUE(FailsWith(ErrorKind::kUnsupported, {"`messages[0].content[0]`", "PDFs"},
                        [&] { PromptOf(file + R"(, {"role": "system", "content": "Hm"})"); }));
  EXPECT_TRUE(FailsWith(ErrorKind::kUnsupported, {"`messages[0].content[0]`", "hologram"}, [] {
    PromptOf(R"({"role": "user", "content": [{"type": "hologram"}]})");
  }));
  for (const std::string& history : {file + R"(, {"role": "user", "content": "Hi"})",
                                     R"({"role": "tool", "name": "read"}, )" + file}) {
    EXPECT_NE(PromptOf(history).find(NoteOnUnreadable("A file")), std::string::npos);
  }
}

TEST(History, AContinuedMessageIsLeftOpenAfterTheClosingNotes) {
  const auto ending = [](std::string_view message, std::string_view fields = "") {
    const std::string prompt = PromptOf(
        fmt::format(R"({{"role": "user"}}, {{"role": "assistant", {}}})", message), fields);
    constexpr std::string_view kHead = R"(role="assistant"<|sep|>)";
    return prompt.substr(prompt.find(kHead) + kHead.size());
  };
  EXPECT_EQ(ending(R"("partial": true)"), "<|open|>think<|sep|>");
  EXPECT_EQ(ending(R"("partial": true, "reasoning_content": "a", "content": "")"),
            "<|open|>think<|sep|>a");
  EXPECT_EQ(ending(R"("partial": true, "reasoning_content": "a", "content": "b")"),
            "<|open|>think<|sep|>a<|close|>think<|sep|><|open|>response<|sep|>b");
  EXPECT_EQ(ending(R"("content": "b")", R"(, "continue_final_message": true,
                   "add_generation_prompt": false, "response_format": {"type": "json_object"})"),
            "<|open|>response<|sep|>b");
  EXPECT_EQ(ending(R"("content": "a"}, {"role": "assistant", "content": "b")",
                   R"(, "continue_final_message": true)"),
            "<|open|>response<|sep|>ab");
}

TEST(History, WhatCannotBeContinuedIsRefused) {
  for (const auto& [message, fields, phrase] : {
           std::tuple{R"({"role": "user", "partial": true})", "", "`messages[0].partial`"},
           {R"({"role": "assistant", "tool_calls": [{"function": {"name": "f"}}]})",
            R"(, "continue_final_message": true)", "has called tools"},
           {R"({"role": "assistant", "partial": true, "reasoning_content": "a"})",
            R"(, "reasoning_effort": "none")", "`reasoning_effort` turns thinking off"},
           {R"({"role": "assistant"})",
            R"(, "continue_final_message": true, "add_generation_prompt": true)",
            "`add_generation_prompt`"},
       }) {
    EXPECT_TRUE(FailsWith(ErrorKind::kInvalidInput, {phrase}, [&] { PromptOf(message, fields); }));
  }
}

}  // namespace
}  // namespace deltafin::text
