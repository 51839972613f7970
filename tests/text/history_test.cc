#include "text/history.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include "support/errors.h"
#include "text/chat_format.h"

namespace deltafin {
namespace {

// Each of `calls` is an id and a tool's name.
ChatMessage Calling(std::vector<ToolCall> calls) {
  return {.role = ChatRole::kAssistant, .tool_calls = std::move(calls)};
}

ChatMessage ResultOf(std::string id, std::string name = "") {
  return {.role = ChatRole::kTool, .name = std::move(name), .tool_call_id = std::move(id)};
}

std::string PairedNames(std::vector<ChatMessage> messages, Orphans orphans = Orphans::kStandIn) {
  PairResults(messages, orphans);
  std::vector<std::string> names;
  for (const ChatMessage& message : messages) {
    if (message.role == ChatRole::kTool) names.push_back(message.name);
  }
  return fmt::format("{}", fmt::join(names, ","));
}

TEST(History, ResultsArePairedByIdOverTheWholeHistory) {
  const ChatMessage f = Calling({{"a", "f"}});
  const ChatMessage g = Calling({{"b", "g"}});
  EXPECT_EQ(PairedNames({f, g, ResultOf("a", "stale"), ResultOf("b")}, Orphans::kLeave), "f,g");
  EXPECT_EQ(PairedNames({ResultOf("b"), f, g}), "g");
  EXPECT_EQ(PairedNames({f, ResultOf("a"), Calling({{"a", "h"}, {"a", "i"}}), ResultOf("a")}),
            "f,h");
}

TEST(History, AResultWithoutACallTakesNoOtherToolsName) {
  const ChatMessage both = Calling({{"a", "f"}, {"b", "g"}});
  const std::vector<ChatMessage> mixed = {both, ResultOf("b"), ResultOf("lost"),
                                          ResultOf("x", "h")};
  EXPECT_EQ(PairedNames(mixed), "g,unknown_tool,h");
  EXPECT_EQ(PairedNames(mixed, Orphans::kLeave), ",,h");
}

TEST(History, WithoutIdsResultsAnswerTheCallsThatAreLeft) {
  EXPECT_EQ(
      PairedNames({Calling({{"", "f"}, {"", "g"}}), ResultOf("1"), ResultOf(""), ResultOf("")}),
      "f,g,unknown_tool");
  EXPECT_EQ(PairedNames({Calling({{"a", "f"}, {"b", "g"}}), ResultOf(""), ResultOf("a")}), "g,f");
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
}  // namespace deltafin
