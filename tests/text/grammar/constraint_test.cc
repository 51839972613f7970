#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>
#include <random>
#include <sstream>

#include "support/errors.h"
#include "text/chat/chat_format.h"
#include "text/grammar/reply_constraint.h"
#include "text/json/json_reader.h"
#include "text/replies.h"
#include "text/reply/reply_parser.h"
#include "text/requests.h"
#include "text/tokenizers.h"

namespace deltafin::text {
namespace {

using Ids = std::vector<TokenId>;
using Json = nlohmann::json;
using Texts = std::vector<std::string>;

ChatRequest Request(std::string_view fields) {
  return ParseChatRequest(fmt::format(R"({{"messages":[{{"role":"user"}}],{}}})", fields));
}

ChatRequest SchemaRequest(std::string_view schema, bool strict = true) {
  return Request(
      fmt::format(R"("reasoning_effort":"none","response_format":)"
                  R"({{"type":"json_schema","json_schema":{{"strict":{},"schema":{}}}}})",
                  strict, schema));
}

ChatRequest ToolRequest(std::string_view parameters, std::string_view choice, bool strict = true) {
  return Request(fmt::format(R"("tool_choice":{},"tools":[{{"function":{{"name":"g"}}}},)"
                             R"({{"function":{{"name":"f","strict":{},"parameters":{}}}}}])",
                             choice, strict, parameters));
}

ReplyConstraint Constrain(ChatRequest request, bool parallel = true) {
  request.parallel_tool_calls = parallel;
  std::optional<ReplyConstraint> constraint = ReplyConstraint::For(MiniTokenizer(), request);
  if (!constraint) throw std::logic_error("the reply is free");
  return *constraint;
}

Ids Allowed(const ReplyConstraint& constraint) {
  std::vector<float> logits(MiniTokenizer().size() + 3);
  constraint.Mask(logits);
  Ids ids;
  for (size_t id = 0; id < logits.size(); ++id) {
    if (!std::isinf(logits[id])) ids.push_back(id);
  }
  return ids;
}

bool Takes(ReplyConstraint constraint, const Ids& ids) {
  for (const TokenId id : ids) {
    if (!std::ranges::binary_search(Allowed(constraint), id)) return false;
    constraint.Push(id);
  }
  return true;
}

Ids Encode(const std::string& text) {
  return MiniTokenizer().Encode(text, Tokenizer::Mode::kSpecial);
}

// The ids of a reply as the next turn's prompt has them.
Ids Rendered(const std::string& content, std::vector<ToolCall> calls) {
  ChatRequest chat = MakeChatRequest("Hi");
  const size_t prompt_size = EncodePrompt(MiniTokenizer(), chat).size();
  chat.messages.push_back(ReplyToMessage({"Hm.", content, std::move(calls)}));
  chat.add_generation_prompt = false;
  const Ids ids = EncodePrompt(MiniTokenizer(), chat);
  return {ids.begin() + prompt_size, ids.end()};
}

// Closing markers and the characters that the cases wait for are favoured, so that walks end.
Reply Walk(const ChatRequest& request, ReplyConstraint constraint, unsigned seed) {
  std::mt19937 random(seed);
  ReplyParser parser(MiniTokenizer(), request);
  for (int step = 0; step < 20000 && !parser.stopped(); ++step) {
    const Ids allowed = Allowed(constraint);
    if (allowed.empty()) break;
    Ids closers;
    for (const TokenId id : allowed) {
      const std::string_view bytes = MiniTokenizer().TokenBytes(id);
      if (bytes == "<|close|>" || (bytes.size() == 1 && bytes.find_first_of("\"]},@.a1") == 0)) {
        closers.push_back(id);
      }
    }
    const Ids& pool = !closers.empty() && random() % 3 == 0 ? closers : allowed;
    const TokenId id = pool[random() % pool.size()];
    constraint.Push(id);
    parser.Push(id);
  }
  EXPECT_TRUE(parser.stopped()) << "seed " << seed << ": " << parser.reply().content;
  return parser.reply();
}

struct Case {
  std::string schema;
  Texts accepted;
  Texts refused;
};

std::vector<Case> Cases() {
  const auto format = [](std::string_view name, std::string_view good, std::string_view bad) {
    return Case{fmt::format(R"({{"type":"string","format":"{}"}})", name),
                {QuoteJson(good)},
                {QuoteJson(bad)}};
  };
  return {
      {"{}",
       {"\n{\n  \"a\": [1.5e-300, -0.0, null, {}]\n}\n", R"("é\n\ud83d\ude00😀")"},
       {"", "01", "1.", "[1,]", "{,}", R"({"a":1,})", R"("\ud83d")", R"("\x")", "\"\n\"", "1 1",
        "\"[EOS]\"", std::string(17, ' ') + "1", std::string(21, '1'),
        std::string(65, '[') + std::string(65, ']')}},
      {R"({"type":["integer","null"]})", {"-3", "null"}, {"1.5", "true"}},
      {R"({"type":"object","properties":{"a":{"type":"boolean"},"ab":{},"no":false},
           "required":["a"],"additionalProperties":false})",
       {R"({"a":true})", R"({"a":false,"ab":1})"},
       {"{}", R"({"ab":1,"a":false})", R"({"a":1})", R"({"a":true,"a":true})",
        R"({"a":true,"no":1})", R"({"a":true,"c":1})"}},
      {R"({"properties":{"a":{"const":1}},"additionalProperties":{"type":"null"}})",
       {R"({"a":1,"ab":null})", R"({"\n":null})"},
       {R"({"a":null})", R"({"b":1})", R"({"ab":null,"a":1})", R"({"\u0062":null})"}},
      {R"({"type":"object","properties":{"z":{},"m":{},"a":{}},"required":["k","m"]})",
       {R"({"z":1,"m":1,"a":1,"k":1})", R"({"m":1,"k":1})"},
       {R"({"m":1,"z":1,"k":1})", R"({"a":1,"m":1,"k":1})", R"({"m":1})",
        R"({"m":1,"k":1,"x":1})"}},
      {R"({"type":"object","properties":{"b":{},"a":{}},"required":["b"],"additionalProperties":true})",
       {R"({"b":1,"a":1,"x":1,"y":1})", R"({"b":1,"x":1})"},
       {R"({"x":1,"b":1})", R"({"b":1,"x":1,"a":1})"}},
      {R"({"type":"object","required":["a"]})", {R"({"a":1,"x":1})"}, {R"({"x":1,"a":1})"}},
      {R"({"allOf":[{"properties":{"b":{}},"required":["a"]},{"properties":{"c":{},"a":{}}}]})",
       {R"({"b":1,"c":1,"a":1})"},
       {R"({"a":1,"c":1})", R"({"a":1,"x":1})"}},
      {R"({"const":{"é":"a/😀"}})",
       {R"({"é":"a/😀"})"},
       {R"({"\u00e9":"a/😀"})", R"({"é":"\u0061/😀"})", R"({"é":"a\/😀"})",
        R"({"é":"a/\ud83d\ude00"})"}},
      {R"({"enum":["\n","\u001f","\"\\","a"]})",
       {R"("\n")", R"("\u001f")", R"("\"\\")"},
       {R"("\u000a")", R"("\u001F")", R"("\u0022\\")"}},
      {R"({"type":"array","prefixItems":[{"type":"integer"},{"enum":["a"]}],"minItems":2,"maxItems":2})",
       {R"([1,"a"])"},
       {"[1]", R"(["a",1])", R"([1,"a",1])"}},
      {R"({"type":"array","prefixItems":[{"type":"null"},false]})", {"[]", "[null]"}, {"[null,1]"}},
      {R"({"type":"array","prefixItems":[{"type":"null"}],"items":{"type":"integer"},
           "allOf":[{"prefixItems":[{},{"maximum":3}]}]})",
       {"[null,3,4]"},
       {"[1]", "[null,4]", "[null,1,null]"}},
      {R"({"type":"array","items":[{"type":"null"}],"additionalItems":false})",
       {"[null]"},
       {"[1]", "[null,null]"}},
      {R"({"enum":[[1,2],[2,1]],"prefixItems":[{"const":2}]})", {"[2,1]"}, {"[1,2]"}},
      {R"({"oneOf":[{"type":"integer"},{"const":"a"},{"enum":["b",null]}]})",
       {"1", R"("a")", "null"},
       {R"("c")"}},
      {R"({"type":"object","required":["t"],"oneOf":[{"$ref":"#/$defs/leaf"},
           {"properties":{"t":{"enum":["x","y"]},"next":{"$ref":"#"}}}],
           "$defs":{"leaf":{"properties":{"t":{"$ref":"#/$defs/tag"},"n":{"type":"null"}}},
                    "tag":{"const":"leaf"}}})",
       {R"({"t":"x","next":{"t":"leaf","n":null}})"},
       {"{}", R"({"t":"x","n":null})"}},
      {R"-({"type":"string","pattern":"^(?P<year>\\d{2})-(?<day_1>a|b)$"})-",
       {R"("12-a")"},
       {R"("12-c")"}},
      {R"({"type":"string","format":"uri","minLength":1,"maxLength":2083})",
       {R"("https://a-b.example:8080/x%20y/?q=1&r=/#top")", R"("s3://192.0.2.1")",
        R"("file:///a/b")", R"("urn:isbn:1")"},
       {R"("example.com")", R"("http://")", R"("http://a.example/b c")", R"("http://a.example/%2")",
        R"("http://a.example:65536")", R"("http://a.1")", R"("http://a.example#b#")"}},
      format("uuid4", "123e4567-e89b-42d3-a456-426614174000",
             "123e4567-e89b-12d3-a456-426614174000"),
      {R"({"type":"array","items":{"type":"integer"},"minItems":1,"maxItems":2})",
       {"[1]", "[1, 2]"},
       {"[]", "[1,2,3]", "[null]"}},
      {R"({"enum":["a","ab","long",1.5,true,[1,{"k":2}]],"maxLength":2})",
       {R"("a")", R"("ab")", "1.5", "true", R"([1, {"k": 2}])"},
       {R"("long")", "1", "false", "[1]", "[1,{}]"}},
      {R"({"anyOf":[{"const":{"t":1,"v":2}},{"const":{"t":2,"v":1}}]})",
       {R"({"t":2,"v":1})"},
       {R"({"t":1,"v":1})"}},
      {R"({"type":"array","items":{"$ref":"#"},"maxItems":1})", {"[[[]]]"}, {"[[1]]"}},
      {R"({"allOf":[{"$ref":"#/$defs/n"}],"maximum":5,"$defs":{"n":{"type":"integer"}},"x-a":1})",
       {"5"},
       {"6", "null"}},
      {R"({"type":"number","exclusiveMinimum":0,"exclusiveMaximum":1})",
       {"0.5", "0.5e-05"},
       {"0", "1", "-0.1", "0.99999999999999999"}},
      {R"({"type":"number","minimum":-1,"maximum":20,"multipleOf":0.3})",
       {"-0.9", "0", "19.8"},
       {"-1.2", "1", "20.1"}},
      {R"({"type":"string","minLength":2,"maxLength":3})",
       {R"("é😀")", R"("a\nb")"},
       {R"("😀")", R"("abcd")"}},
      {R"({"type":"string","pattern":"a\\d"})", {R"("xa1y")"}, {R"("a")"}},
      {R"({"type":"string","pattern":"^(é[^a-y]|cd)+$","minLength":3,"maxLength":5})",
       {R"("ézcd")"},
       {R"("cd")", R"("éacd")", R"("cdcdcd")"}},
      {R"({"anyOf":[{"type":"string","maxLength":1},{"type":"string","pattern":"^a+$"}]})",
       {R"("b")", R"("aaa")"},
       {R"("ab")"}},
      format("date", "2024-02-29", "2100-02-29"),
      format("time", "23:59:59.5+01:00", "24:00:00Z"),
      format("date-time", "2026-01-31T10:00:00Z", "2026-04-31T10:00:00Z"),
      format("duration", "P1DT2H", "P1DT"),
      format("email", "a.b@example.com", "a..b@example.com"),
      format("hostname", "a-b.example", "a-.example"),
      format("ipv4", "192.0.2.255", "192.0.2.256"),
      format("ipv6", "2001:db8::192.0.2.1", "1::2::3"),
      format("uuid", "123e4567-e89b-12d3-a456-426614174000", "123e4567-e89b-12d3-a456-4266"),
  };
}

TEST(Constraint, EachKeywordAcceptsAndRefuses) {
  for (const auto& [schema, accepted, refused] : Cases()) {
    const ReplyConstraint start = Constrain(SchemaRequest(schema));
    for (const auto& text : accepted) EXPECT_TRUE(Takes(start, Encode(text + "<|close|>"))) << text;
    for (const auto& text : refused) EXPECT_FALSE(Takes(start, Encode(text + "<|close|>"))) << text;
  }
}

TEST(Constraint, NoKeywordLeadsToADeadEnd) {
  for (const Case& each : Cases()) {
    const ChatRequest request = SchemaRequest(each.schema);
    for (unsigned seed = 0; seed < 20; ++seed) {
      const std::string content = Walk(request, Constrain(request), seed).content;
      EXPECT_TRUE(Json::accept(content)) << each.schema << content;
    }
  }
}

TEST(Constraint, BadSchemasAreRefusedUnlessTheToolIsLoose) {
  constexpr ErrorKind kLacking = ErrorKind::kUnsupported;
  constexpr ErrorKind kInvalid = ErrorKind::kInvalidInput;
  const std::vector<std::tuple<std::string, ErrorKind, std::string>> cases = {
      {R"({"not":{}})", kLacking, "properties.a.not"},
      {R"({"oneOf":[{},{"type":"string"}]})", kLacking, "properties.a.oneOf"},
      {R"({"oneOf":[{"const":"x"},{"type":"integer"},{"type":"number"}]})", kLacking, "1 and 2"},
      {R"({"oneOf":[{"enum":["x",1]},{"const":1.0}]})", kLacking, "0 and 1"},
      // Both branches take any string, and in the next case the empty object.
      {R"({"required":["t"],"oneOf":[{"properties":{"t":{"const":1}}},{"properties":{"t":{"const":2}}}]})",
       kLacking, "0 and 1"},
      {R"({"oneOf":[{"const":"x"},{"type":"object","properties":{"t":{"const":1}}},
           {"type":"object","properties":{"t":{"const":2}}}]})",
       kLacking, "1 and 2"},
      {R"({"oneOf":[{"const":"x"},{"type":"object","required":["t"],"properties":{"t":{"const":1}}},
           {"type":"object","properties":{"t":{"enum":[1,2]}}}]})",
       kLacking, "1 and 2"},
      {R"({"pattern":"(?P<n>a)(?P=n)b"})", kLacking, "back reference"},
      {R"({"pattern":"(?<=a)b"})", kLacking, "lookaround"},
      {R"({"pattern":"(?P<>a)b"})", kInvalid, "name"},
      {R"({"pattern":"(?<a)b>c)d"})", kInvalid, "name"},
      {R"({"prefixItems":{}})", kInvalid, "properties.a.prefixItems"},
      {R"({"type":"array","prefixItems":[false],"minItems":1})", kInvalid, "satisfy"},
      {R"({"pattern":"(?=a)b"})", kLacking, "lookaround"},
      {R"({"pattern":"a.{20}$"})", kLacking, "states"},
      {R"({"minLength":1e9})", kLacking, "too large"},
      {R"({"pattern":"(a"})", kInvalid, "properties.a.pattern"},
      {R"({"type":"text"})", kInvalid, "properties.a.type"},
      {R"({"$ref":"#/nowhere"})", kInvalid, "nowhere"},
      {R"({"$ref":"#/properties/a"})", kInvalid, "leads back"},
      {R"({"$ref":"#"})", kInvalid, "satisfy"},
      {R"({"type":"integer","minimum":1.2,"maximum":1.8})", kInvalid, "properties.a`: no value"},
  };
  for (const auto& [member, kind, phrase] : cases) {
    const std::string schema =
        fmt::format(R"({{"type":"object","required":["a"],"properties":{{"a":{}}}}})", member);
    EXPECT_TRUE(FailsWith(kind, {phrase}, [&] { Constrain(SchemaRequest(schema)); }));
    EXPECT_TRUE(FailsWith(kind, {phrase, "tools[1]"},
                          [&] { Constrain(ToolRequest(schema, R"("auto")")); }));
    EXPECT_TRUE(Takes(Constrain(ToolRequest(schema, R"("required")", false)),
                      Rendered("", {{"", "f", R"({"a": "x"})"}})));
    if (kind != kLacking) continue;
    const ReplyConstraint loose = Constrain(SchemaRequest(schema, false));
    ASSERT_EQ(loose.unenforced().size(), 1) << member;
    EXPECT_TRUE(
        loose.unenforced()[0].starts_with("response_format.json_schema.schema.properties.a."));
    EXPECT_TRUE(Takes(loose, Encode(R"({"a":"x"}<|close|>)"))) << member;
    EXPECT_FALSE(Takes(loose, Encode("{}"))) << member;
  }
}

bool TakesWhole(const ReplyConstraint& constraint, const std::string& json) {
  return Takes(constraint, Encode(json + "<|close|>"));
}

TEST(Constraint, TheRestOfALooseSchemaIsEnforced) {
  const ReplyConstraint loose = Constrain(SchemaRequest(R"({"type":"object","properties":{
      "far":{"type":"integer","$ref":"https://example.com/a"},
      "long":{"type":"string","minLength":1e9,"pattern":"^a"},
      "more":{"type":"object","properties":{"n":{"const":1}},"patternProperties":{"^x":{}}},
      "next":{"type":"string","pattern":"^b"}}})",
                                                        false));
  EXPECT_EQ(loose.unenforced().size(), 3);
  EXPECT_TRUE(TakesWhole(loose, R"({"far":1,"long":"a","more":{"n":1,"x":2},"next":"b"})"));
  for (const char* json : {R"({"far":"1"})", R"({"long":"b"})", R"({"more":{"n":2}})",
                           R"({"next":"a"})", R"({"other":1})"}) {
    EXPECT_FALSE(TakesWhole(loose, json)) << json;
  }
  EXPECT_TRUE(FailsWith(ErrorKind::kInvalidInput, {"schema.type"},
                        [] { Constrain(SchemaRequest(R"({"type":"text"})", false)); }));
}

TEST(Constraint, AKeywordThatIsPassedOverMayStillGetItsKeys) {
  const std::string items = R"("items":{"type":"object","properties":{"a":{}}})";
  const auto takes_other_key = [&](std::string_view keyword) {
    return TakesWhole(Constrain(SchemaRequest(fmt::format("{{{},{}}}", items, keyword), false)),
                      R"([{"b":1}])");
  };
  EXPECT_TRUE(takes_other_key(R"("contains":{"required":["b"]})"));
  EXPECT_FALSE(takes_other_key(R"("uniqueItems":true)"));
}

TEST(Constraint, AReferenceBeginsAtTheNearestId) {
  const ReplyConstraint inner = Constrain(SchemaRequest(R"({"$ref":"#/$defs/w","$defs":{
      "t":{"type":"integer"},"w":{"$id":"w","$defs":{"t":{"type":"string"}},"$ref":"#/$defs/t"}}})"));
  EXPECT_TRUE(TakesWhole(inner, R"("s")"));
  EXPECT_FALSE(TakesWhole(inner, "5"));
}

TEST(Constraint, UnknownFormatsAreAnnotationsAndDraftFourBoundsHold) {
  const ReplyConstraint secret =
      Constrain(SchemaRequest(R"({"type":"string","format":"password","maxLength":2})"));
  EXPECT_TRUE(secret.unenforced().empty());
  EXPECT_TRUE(TakesWhole(secret, R"("ab")"));
  EXPECT_FALSE(TakesWhole(secret, R"("abc")"));
  const ReplyConstraint bounded = Constrain(SchemaRequest(
      R"({"minimum":1,"exclusiveMinimum":true,"maximum":3,"exclusiveMaximum":false})"));
  EXPECT_FALSE(TakesWhole(bounded, "1"));
  EXPECT_TRUE(TakesWhole(bounded, "3"));
}

TEST(Constraint, AContinuedReplyGoesOnInsideItsSchema) {
  ChatRequest request = SchemaRequest(R"({"properties":{"a":{"enum":["xy"]}},"required":["a"]})");
  request.messages.push_back({ChatRole::kAssistant, {{R"({"a":"x)"}}});
  request.continues = true;
  EXPECT_TRUE(TakesWhole(Constrain(request), R"(y"})"));
  EXPECT_FALSE(TakesWhole(Constrain(request), R"({"a":"xy"})"));
  request.messages.back().content = {{"Sure"}};
  EXPECT_TRUE(FailsWith(ErrorKind::kInvalidInput, {"`response_format`", "continued"},
                        [&] { Constrain(request); }));
}

TEST(Constraint, EveryRealSchemaIsAcceptedWhenLoose) {
  SKIP_WITHOUT_RELEASED_FILES();
  std::istringstream lines(Slurp(ReleasedPath("../../cases/schemas.jsonl")));
  size_t count = 0;
  for (std::string line; std::getline(lines, line); ++count) {
    const std::string schema = FaithfulJson(*ParseJson(line, "it").Find("schema"));
    bool is_enforced_whole = true;
    try {
      Constrain(SchemaRequest(schema));
    } catch (const Error&) {
      is_enforced_whole = false;
    }
    EXPECT_EQ(Constrain(SchemaRequest(schema, false)).unenforced().empty(), is_enforced_whole)
        << line.substr(0, 60);
  }
  EXPECT_EQ(count, 150);
}

constexpr std::string_view kNamed = R"({"function":{"name":"f"}})";
constexpr std::string_view kParameters = R"({"type":"object","required":["s","n"],"properties":{
    "s":{"type":"string","maxLength":3},"n":{"type":"integer","minimum":7,"maximum":120},
    "a\"&":{"type":"array","items":{"enum":["x",null]},"maxItems":2}},
    "additionalProperties":{"type":"boolean"}})";

TEST(Constraint, ToolChoiceDecidesWhichRenderedRepliesPass) {
  const ToolCall f = {"", "f", R"({"s": "\"\n", "n": 7, "a\"&": ["x", null], "other": true})"};
  const ToolCall g = {"", "g", "{}"};
  const std::vector<Ids> replies = {Rendered("Hello", {}), Rendered("", {f}), Rendered("So:", {g}),
                                    Rendered("", {f, g}), Rendered("", {{"", "f", R"({"n": 7})"}})};
  const auto passing = [&](const ChatRequest& request, bool parallel = true) {
    std::string marks;
    for (const Ids& ids : replies) marks += Takes(Constrain(request, parallel), ids) ? 'y' : '-';
    return marks;
  };
  EXPECT_EQ(passing(ToolRequest(kParameters, R"("auto")")), "yyyy-");
  EXPECT_EQ(passing(ToolRequest(kParameters, R"("auto")", false), false), "yyy--");
  EXPECT_EQ(passing(ToolRequest(kParameters, R"("none")")), "y----");
  EXPECT_EQ(passing(ToolRequest(kParameters, R"("required")")), "-y-y-");
  EXPECT_EQ(passing(ToolRequest(kParameters, kNamed)), "-y---");
  ChatRequest with_format = ToolRequest(kParameters, R"("auto")");
  with_format.response_format.kind = ResponseFormat::Kind::kJsonObject;
  EXPECT_EQ(passing(with_format), "-y-y-");
  EXPECT_FALSE(Takes(Constrain(with_format), Rendered("", {})));
  EXPECT_FALSE(Takes(Constrain(with_format), Encode("Hm<|end_of_msg|>")));
  EXPECT_FALSE(ReplyConstraint::For(MiniTokenizer(), ToolRequest("{}", R"("auto")", false)));
  EXPECT_TRUE(FailsWith(ErrorKind::kInvalidInput, {"`h`"},
                        [] { Constrain(ToolRequest("{}", R"({"function":{"name":"h"}})")); }));
}

TEST(Constraint, ARequiredCallFollowsTheThinkingAtOnce) {
  for (const std::string_view choice : {std::string_view(R"("required")"), kNamed}) {
    ChatRequest request = ToolRequest("{}", choice);
    for (const auto format : {ResponseFormat::Kind::kText, ResponseFormat::Kind::kJsonObject}) {
      request.response_format.kind = format;
      EXPECT_TRUE(Takes(Constrain(request), Rendered("", {{"", "f", "{}"}})));
      EXPECT_FALSE(Takes(Constrain(request), Rendered("{}", {{"", "f", "{}"}})));
    }
  }
}

TEST(Constraint, ArgumentsKeepTheirOrderIfStrictAndUndeclaredOnesComeLast) {
  const auto passing = [](std::string_view more_keywords, bool strict) {
    const std::string parameters = fmt::format(
        R"({{"properties":{{"z":{{}},"m":{{}},"a":{{}}}},"required":["m"]{}}})", more_keywords);
    const ReplyConstraint start = Constrain(ToolRequest(parameters, kNamed, strict));
    std::string marks;
    for (const char* arguments :
         {R"({"z": 1, "m": 1, "a": 1})", R"({"m": 1})", R"({"a": 1, "m": 1, "z": 1})",
          R"({"m": 1, "x": 1})", R"({"x": 1, "m": 1})", R"({"m": 1, "x": 1, "a": 1})"}) {
      marks += Takes(start, Rendered("", {{"", "f", arguments}})) ? 'y' : '-';
    }
    return marks;
  };
  EXPECT_EQ(passing("", true), "yy----");
  EXPECT_EQ(passing(R"(,"additionalProperties":true)", true), "yy-y--");
  EXPECT_EQ(passing("", false), "yyyy--");
}

TEST(Constraint, StopStringsAreRefusedBesideAJsonFormat) {
  for (ChatRequest request :
       {SchemaRequest("{}"), Request(R"("response_format":{"type":"json_object"})")}) {
    request.options.stop = {""};
    EXPECT_NO_THROW(Constrain(request));
    request.options.stop = {"}"};
    EXPECT_TRUE(FailsWith(ErrorKind::kInvalidInput, {"`stop`", "`response_format`"},
                          [&] { Constrain(request); }));
  }
  ChatRequest call = ToolRequest("{}", kNamed);
  call.options.stop = {"}"};
  EXPECT_NO_THROW(Constrain(call));
}

TEST(Constraint, ToolsOfASystemMessageCountAndReplaceEarlierOnes) {
  const auto declaring = [](std::string_view name, std::string_view member) {
    return Constrain(ParseChatRequest(fmt::format(
        R"({{"tool_choice":"required","tools":[{{"function":{{"name":"g"}}}}],"messages":[)"
        R"({{"role":"user"}},{{"role":"system","tools":[{{"function":{{"name":"{}","strict":true,)"
        R"("parameters":{{"required":["n"],"properties":{{"n":{}}}}}}}}}]}}]}})",
        name, member)));
  };
  const ReplyConstraint added = declaring("f", R"({"const":1})");
  EXPECT_TRUE(Takes(added, Rendered("", {{"", "f", R"({"n": 1})"}, {"", "g", "{}"}})));
  EXPECT_FALSE(Takes(added, Rendered("", {{"", "f", R"({"n": 2})"}})));
  const ReplyConstraint replaced = declaring("g", "{}");
  EXPECT_TRUE(Takes(replaced, Rendered("", {{"", "g", R"({"n": 1})"}})));
  EXPECT_FALSE(Takes(replaced, Rendered("", {{"", "g", "{}"}})));
  EXPECT_TRUE(FailsWith(ErrorKind::kUnsupported, {"messages[1].tools[0].function.parameters"},
                        [&] { declaring("f", R"({"not":{}})"); }));
}

// A schema with a branch for each number below `count`.
std::string AnyOf(int count, const std::function<std::string(int)>& branch) {
  std::string list;
  for (int i = 0; i < count; ++i) list.append(i > 0 ? "," : "").append(branch(i));
  return fmt::format(R"({{"anyOf":[{}]}})", list);
}

TEST(Constraint, AlternativesAreCapped) {
  const auto number = [](int i) { return fmt::format(R"({{"const":{}}})", i); };
  EXPECT_TRUE(Takes(Constrain(SchemaRequest(AnyOf(256, number))), Encode("255<|close|>")));
  EXPECT_TRUE(FailsWith(ErrorKind::kUnsupported, {"256 alternatives"},
                        [&] { Constrain(SchemaRequest(AnyOf(257, number))); }));
  const std::string integers = R"({"type":"integer",)" + AnyOf(257, number).substr(1);
  EXPECT_TRUE(TakesWhole(Constrain(SchemaRequest(integers, false)), "256"));
  EXPECT_FALSE(TakesWhole(Constrain(SchemaRequest(integers, false)), "null"));
}

// Its tags come last, so every alternative stays open for as long as it can.
std::string TaggedWithinTagged(int count) {
  const auto tagged = [](const std::string& value, const std::string& tag) {
    return fmt::format(R"({{"type":"object","properties":{{"v":{},"t":{{"const":"{}"}}}},)"
                       R"("required":["v","t"]}})",
                       value, tag);
  };
  return AnyOf(count, [&](int outer) {
    const auto leaf = [&](int inner) { return tagged("{}", fmt::format("{}.{}", outer, inner)); };
    return tagged(AnyOf(count, leaf), std::to_string(outer));
  });
}

TEST(Constraint, AlternativesThatMultiplyAreAllKeptOrRefused) {
  const auto value = [](int outer, int inner, int tag) {
    return fmt::format(R"({{"v":{{"v":[],"t":"{}.{}"}},"t":"{}"}})", outer, inner, tag);
  };
  const ReplyConstraint kept = Constrain(SchemaRequest(TaggedWithinTagged(17)));
  EXPECT_TRUE(TakesWhole(kept, value(0, 0, 0)));
  EXPECT_TRUE(TakesWhole(kept, value(16, 16, 16)));
  EXPECT_FALSE(TakesWhole(kept, value(16, 16, 15)));
  const ReplyConstraint call = Constrain(ToolRequest(TaggedWithinTagged(17), kNamed));
  EXPECT_TRUE(Takes(call, Rendered("", {{"", "f", value(16, 16, 16)}})));
  EXPECT_FALSE(Takes(call, Rendered("", {{"", "f", value(16, 16, 15)}})));

  EXPECT_TRUE(FailsWith(ErrorKind::kUnsupported, {"multiply to more than 1024"},
                        [] { Constrain(SchemaRequest(TaggedWithinTagged(33))); }));
  const ReplyConstraint loose = Constrain(SchemaRequest(TaggedWithinTagged(33), false));
  EXPECT_FALSE(loose.unenforced().empty());
  EXPECT_TRUE(TakesWhole(loose, value(32, 32, 32)));
}

TEST(Constraint, RecursiveAlternativesDoNotMultiplyWithTheDepth) {
  const ReplyConstraint tree = Constrain(SchemaRequest(AnyOf(4, [](int tag) {
    return fmt::format(R"({{"type":"array","prefixItems":[{{"anyOf":[{{"$ref":"#"}},)"
                       R"({{"type":"null"}}]}},{{"const":{}}}],"minItems":2,"maxItems":2}})",
                       tag);
  })));
  std::string json = "null";
  for (int depth = 0; depth < 30; ++depth) json = fmt::format("[{},3]", json);
  EXPECT_TRUE(TakesWhole(tree, json));
  EXPECT_FALSE(TakesWhole(tree, fmt::format("[{},4]", json)));
}

void ExpectFitsParameters(const std::string& text) {
  SCOPED_TRACE(text);
  const Json object = Json::parse(text);
  EXPECT_TRUE(object.contains("s") && object.contains("n"));
  for (const auto& [key, value] : object.items()) {
    if (key == "s") {
      const auto begins_character = [](char byte) { return (byte & 0xC0) != 0x80; };
      EXPECT_LE(std::ranges::count_if(value.get<std::string>(), begins_character), 3);
    } else if (key == "n") {
      EXPECT_TRUE(value.is_number_integer() && value >= 7 && value <= 120);
    } else if (key == "a\"&") {
      EXPECT_TRUE(value.is_array() && value.size() <= 2);
      for (const Json& item : value) EXPECT_TRUE(item.is_null() || item == "x");
    } else {
      EXPECT_TRUE(value.is_boolean());
    }
  }
}

TEST(Constraint, RandomContentAndCallsFitTheirSchema) {
  Json closed = Json::parse(kParameters);
  closed["additionalProperties"] = false;
  const ChatRequest content = SchemaRequest(closed.dump());
  const ChatRequest call = ToolRequest(closed.dump(), kNamed);
  for (unsigned seed = 0; seed < 100; ++seed) {
    ExpectFitsParameters(Walk(content, Constrain(content), seed).content);
    const Reply reply = Walk(call, Constrain(call), seed);
    ASSERT_EQ(reply.tool_calls.size(), 1U);
    EXPECT_EQ(reply.tool_calls[0].name, "f");
    ExpectFitsParameters(reply.tool_calls[0].arguments);
  }
}

TEST(Constraint, RandomCallsWithFreeKeysAreJsonObjects) {
  const ChatRequest request = ToolRequest(R"({"additionalProperties":{"type":"number"}})", kNamed);
  size_t members = 0;
  for (unsigned seed = 0; seed < 50; ++seed) {
    const Reply reply = Walk(request, Constrain(request), seed);
    for (const Json& value : Json::parse(reply.tool_calls.at(0).arguments)) {
      EXPECT_TRUE(value.is_number()) << value;
      ++members;
    }
  }
  EXPECT_GT(members, 0U);
}

}  // namespace
}  // namespace deltafin::text
