#include "text/reply/reply_parser.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <array>

#include "text/chat/chat_format.h"
#include "text/json/json_reader.h"
#include "text/replies.h"
#include "text/seeded.h"
#include "text/tokenizers.h"

namespace deltafin::text {
namespace {

using Ids = std::vector<TokenId>;
using Kind = ReplyEvent::Kind;

// The ids of a script in which `<` opens a tag, `^` closes one, `>` separates and `$` stops.
Ids Script(std::string_view script) {
  constexpr std::string_view kSigns = "<^>$";
  constexpr std::array kMarkers = {"<|open|>", "<|close|>", "<|sep|>", "<|end_of_msg|>"};
  std::string text;
  for (const char c : script) {
    const size_t sign = kSigns.find(c);
    text += sign == std::string_view::npos ? std::string(1, c) : kMarkers[sign];
  }
  return MiniTokenizer().Encode(text, Tokenizer::Mode::kSpecial);
}

struct Parsed {
  std::vector<ReplyEvent> events;
  Reply reply;
  FinishReason reason;
};

Parsed Parse(const Ids& ids, const ChatRequest& request = MakeChatRequest("Hi")) {
  ReplyParser parser(MiniTokenizer(), request);
  std::vector<ReplyEvent> events;
  for (const TokenId id : ids) std::ranges::move(parser.Push(id), std::back_inserter(events));
  std::ranges::move(parser.Finish(), std::back_inserter(events));
  return {events, parser.reply(), parser.finish_reason()};
}

// "reasoning|content|name arguments|...|finish reason"
std::string Summary(std::string_view script, const ChatRequest& request = MakeChatRequest("Hi")) {
  const auto [events, reply, reason] = Parse(Script(script), request);
  std::string summary = fmt::format("{}|{}|", reply.reasoning, reply.content);
  for (const ToolCall& call : reply.tool_calls) summary += call.name + " " + call.arguments + "|";
  return summary += FinishReasonName(reason);
}

std::string Arguments(std::string_view body) {
  const Ids ids = Script(fmt::format(R"(<tools><call tool="f">{}^call>^tools>$)", body));
  return Parse(ids).reply.tool_calls.at(0).arguments;
}

TEST(ReplyParser, ToleratesIrregularTags) {
  for (const char* script : {
           "a^think><response>b^response>^message>$",
           "a<response>b^response>^message>$",
           "a^think<response>b^response>^message>$",
           "a^think><response>b^message>$",
           "a^><response>b^>^>$",
           "a^think>b$",
           "a^think>\n<response>b^response>\n^message>",
           "a^think><response>b^response>^message><response>again$",
           "a^think><response><novel x=\"1\">b^novel>>$more",
           "a^think><response>b^resp$",
           "a^think><response>b[EOS]",
       }) {
    EXPECT_EQ(Summary(script), "a|b|stop") << script;
  }
}

TEST(ReplyParser, StartsInTheChannelThatThePromptOpened) {
  ChatRequest request = MakeChatRequest("Hi", "", ReasoningEffort::kNone);
  EXPECT_EQ(Summary(" b^response>$", request), "| b|stop");
  request = MakeChatRequest("Hi");
  request.messages.push_back({ChatRole::kAssistant, {{"It is"}}});
  request.continues = true;
  EXPECT_EQ(Summary(" b^response>$", request), "| b|stop");
  EXPECT_EQ(Summary(" a^b$", MakeRawRequest("Hi")), "| a<|close|>b|stop");
}

TEST(ReplyParser, TakesThinkingThatIsClosedAsAResponseForTheAnswer) {
  EXPECT_EQ(Summary("b^response>^message>$"), "|b|stop");
  EXPECT_EQ(Summary(R"(b^response><tools><call tool="f">$)"), "|b|f {}|tool_calls");
  EXPECT_EQ(Summary("a^think><response>b<think>c^response>$"), "ac|b|stop");
  ChatRequest request = MakeChatRequest("Hi");
  request.options.stop = {"!"};
  EXPECT_EQ(Summary("b!c^response>", request), "|b|stop");
}

TEST(ReplyParser, AChatLeavesOutACharacterThatWasCutOff) {
  Ids ids = Script("a🐟");
  ids.pop_back();
  EXPECT_EQ(Parse(ids).reply.reasoning, "a");
  EXPECT_EQ(Parse(ids, MakeRawRequest("Hi")).reply.content, "a\uFFFD");
}

TEST(ReplyParser, NeverShowsATagThatWasCutOff) {
  EXPECT_EQ(Summary("a^thi"), "a||length");
  EXPECT_EQ(Summary("a<response>b<tools><call tool=\"f"), "a|b|length");
}

TEST(ReplyParser, LeavesACallThatWasCutOffUnfinished) {
  const std::string script = R"(<tools><call tool="f"><argument key="k" type="string">v)";
  EXPECT_EQ(Summary(script), R"(||f {"k": "v|length)");
  EXPECT_EQ(Summary(script + "$"), R"(||f {"k": "v"}|tool_calls)");
}

TEST(ReplyParser, BuildsArguments) {
  EXPECT_EQ(Arguments(""), "{}");
  EXPECT_EQ(Arguments("<argument key=\"&amp;quot;&quot;\" type=\"string\">1\"\n^argument>"),
            R"({"&quot;\"": "1\"\n"})");
  EXPECT_EQ(Arguments(R"(<argument key="n" type="number">1.50^argument>
                         <argument type="array" key="l">[1 ,2]^argument>)"),
            R"({"n": 1.50, "l": [1 ,2]})");
  EXPECT_EQ(Arguments(R"(<argument key="a" type="number">NaN<argument key="b" type="null">^>)"),
            R"({"a": "NaN", "b": ""})");
  EXPECT_EQ(Arguments(R"(<argument type="string">keyless^argument>)"), "{}");
  EXPECT_EQ(Arguments(R"(<json type="object">{"a": ^json>)"), R"({"a": )");
  EXPECT_EQ(Arguments(R"(<json type="object">^json>)"), "{}");
}

TEST(ReplyParser, DropsACallWithoutAName) {
  EXPECT_EQ(Summary(R"(<tools><call index="1"><argument key="k" type="string">v^argument>^call>$)"),
            "||stop");
  EXPECT_EQ(Summary(R"(a<call tool="f"><call tool="">^call><call tool="g">^tools>$)"),
            "a||f {}|g {}|tool_calls");
}

TEST(ReplyParser, KeepsASpelledOutMarkerAsText) {
  Ids ids = Script(R"(<tools><call tool="f"><argument key="k" type="string">)");
  const std::string text = "<|close|>argument<|sep|><|end_of_msg|>";
  std::ranges::copy(MiniTokenizer().Encode(text, Tokenizer::Mode::kOrdinary),
                    std::back_inserter(ids));
  const Parsed parsed = Parse(ids);
  EXPECT_EQ(parsed.reply.tool_calls.at(0).arguments, R"({"k": ")" + text);
  EXPECT_EQ(parsed.reason, FinishReason::kLength);
}

TEST(ReplyParser, StreamsAStringArgumentAsItComes) {
  ReplyParser parser(MiniTokenizer(), MakeChatRequest("Hi"), "id");
  for (const TokenId id : Script(R"(<tools><call tool="f">^call><call tool="g">)"
                                 R"(<argument key="k" type="string">)")) {
    parser.Push(id);
  }
  const std::vector<ReplyEvent> events = parser.Push(Script("v").at(0));
  ASSERT_EQ(events.size(), 1);
  EXPECT_EQ(events[0].kind, Kind::kArguments);
  EXPECT_EQ(events[0].text, "v");
  EXPECT_EQ(events[0].call, 1);
  EXPECT_EQ(parser.reply().tool_calls.at(1).id, "id2");
}

TEST(ReplyParser, AppliesStopStringsToTheContentOnly) {
  ChatRequest request = MakeChatRequest("Hi");
  request.options.stop = {"END"};
  EXPECT_EQ(Summary("END<response>a END b", request), "END|a |stop");
  EXPECT_EQ(Summary("<response>a EN", request), "|a EN|length");
  EXPECT_EQ(Summary("<response>a EN^response>$", request), "|a EN|stop");

  ReplyParser parser(MiniTokenizer(), request);
  for (const TokenId id : Script("<response>END")) parser.Push(id);
  EXPECT_TRUE(parser.stopped());
  EXPECT_EQ(parser.stop_string(), "END");
}

TEST(ReplyParser, GivesAnOpenAiMessage) {
  EXPECT_EQ(ReplyToJson({.content = "\""}), R"({"role": "assistant", "content": "\""})");
  EXPECT_EQ(ReplyToJson({"r", "", {{"1", "f", "{}"}}}),
            R"({"role": "assistant", "content": "", "reasoning_content": "r", "tool_calls": [)"
            R"({"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}]})");
}

TEST(ReplyParser, ReadsBackWhatTheRendererWrites) {
  constexpr auto kFragments = std::to_array<std::string_view>(
      {"a", " b", "\"", "&", "&quot;", "=\"", "\\", "\n", "\x01", "你", "🐟", "<|sep|>", "[EOS]"});
  constexpr auto kValues = std::to_array<std::string_view>({"1e2", "null", "true", "[1 ,{}]"});
  for (uint32_t seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const auto text = [&] { return RandomText(random, kFragments, 6); };
    Reply reply{text(), text()};
    for (size_t count = random() % 3, i = 1; i <= count; ++i) {
      const std::string key = QuoteJson(text());
      const std::string value = QuoteJson(text());
      reply.tool_calls.push_back(
          {fmt::format("call_{}", i), "f" + text(),
           fmt::format(R"({{{}: {}, "v": {}}})", key, value, kValues[i + seed % 3 - 1])});
    }
    ChatRequest request = MakeChatRequest("Hi");
    const size_t prompt_size = EncodePrompt(MiniTokenizer(), request).size();
    request.messages.push_back(ReplyToMessage(reply));
    const Ids turn = EncodePrompt(MiniTokenizer(), request);
    ASSERT_EQ(ReplyToJson(Parse({turn.begin() + prompt_size, turn.end()}).reply),
              ReplyToJson(reply))
        << "seed " << seed;
  }
}

// What a streaming client would assemble.
Reply Assemble(const std::vector<ReplyEvent>& events) {
  Reply reply;
  for (const auto& [kind, text, call] : events) {
    EXPECT_EQ(FindInvalidUtf8(text), std::nullopt);
    if (kind == Kind::kReasoning) reply.reasoning += text;
    if (kind == Kind::kReasoningWasContent) reply.reasoning.clear();
    if (kind == Kind::kContent) reply.content += text;
    if (kind == Kind::kCallBegun)
      reply.tool_calls.push_back({fmt::format("call_{}", call + 1), text});
    if (kind == Kind::kArguments) reply.tool_calls.at(call).arguments += text;
    if (kind == Kind::kCallCompleted) {
      EXPECT_TRUE(IsValidJson(reply.tool_calls.at(call).arguments));
    }
  }
  return reply;
}

TEST(ReplyParser, AnyJumbleOfIdsStreamsAsItReadsWhole) {
  constexpr auto kFragments = std::to_array<std::string_view>(
      {"<think>", "^think>", "<response>", "^response>", "<tools>", "^tools>", "<call tool=\"f\">",
       "^call>", R"(<argument key="s" type="string">)", R"(<argument key="n" type="number">)",
       "^argument>", "^>", "<", ">", "1", " ", "\"", "🐟"});
  for (uint32_t seed = 0; seed < 2000; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Ids ids = Script(RandomText(random, kFragments, 40));
    for (TokenId& id : ids) {
      if (random() % 50 == 0) id = random() % 3000;  // Some are beyond the vocabulary.
    }
    const Parsed parsed = Parse(ids);
    ASSERT_EQ(ReplyToJson(Assemble(parsed.events)), ReplyToJson(parsed.reply));
    for (const char* marker : {"<|open|>", "<|close|>", "<|sep|>"}) {
      ASSERT_EQ(ReplyToJson(parsed.reply).find(marker), std::string::npos);
    }
  }
}

}  // namespace
}  // namespace deltafin::text
