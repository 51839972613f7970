#include <fmt/format.h>
#include <gtest/gtest.h>

#include "support/errors.h"
#include "text/json/json_reader.h"

namespace deltafin::text {
namespace {

std::string Reprint(std::string_view text) { return SpacedJson(ParseJson(text, "the text")); }

TEST(Json, PrintsNumbersAsPythonDoes) {
  EXPECT_EQ(
      Reprint("[1,1.0,1e2,1.50,-0,-0.0,0.0001,0.00001,1e15,1E16,1.5e300,5e-324,1e-999,-1e999]"),
      "[1, 1.0, 100.0, 1.5, 0, -0.0, 0.0001, 1e-05, 1000000000000000.0, 1e+16, 1.5e+300, "
      "5e-324, 0.0, -Infinity]");
  EXPECT_EQ(Reprint("-123456789012345678901234567890"), "-123456789012345678901234567890");
}

TEST(Json, KeepsARepeatedKeysFirstPlaceAndLastValue) {
  EXPECT_EQ(Reprint(R"({"b":[1],"a":2,"b":null})"), R"({"b": null, "a": 2})");
}

TEST(Json, ReadsEscapesAndLoneSurrogates) {
  EXPECT_EQ(Reprint(R"("\/\u0000\u00E9\ud83d\ude00\ud83d\u0041\ude00\b")"),
            "\"/\\u0000é😀\uFFFDA\uFFFD\\b\"");
}

TEST(Json, RefusesWhatIsNotJson) {
  for (const char* text :
       {"",    " ",   "{",       "[1,]",      "{\"a\":1,}", "{a:1}",  "{\"a\" 1}", "01",
        "1.",  ".5",  "1e",      "-",         "+1",         "NaN",    "tru",       "1 2",
        "'a'", "\"a", "\"\\x\"", "\"\\u12\"", "\"\\",       "\"\n\"", "\"\xFF\""}) {
    EXPECT_FALSE(IsValidJson(text)) << text;
  }
}

TEST(Json, SaysWhereTheFaultIs) {
  EXPECT_TRUE(FailsWith(ErrorKind::kInvalidInput, {"the text", "line 2, column 8", "`”`"},
                        [] { Reprint("{\n  \"é\": ”x”\n}"); }));
}

TEST(Json, CapsTheDepth) {
  const auto nested = [](size_t depth) {
    return std::string(depth, '[') + std::string(depth, ']');
  };
  EXPECT_EQ(Reprint(nested(kMaxJsonDepth)), nested(kMaxJsonDepth));
  EXPECT_FALSE(IsValidJson(nested(kMaxJsonDepth + 1)));
  EXPECT_TRUE(FailsWith(ErrorKind::kInvalidInput, {"over a limit", "128 deep"},
                        [&] { Reprint(nested(1'000'000)); }));
  EXPECT_FALSE(ReadLooseJsonObject("{\"a\":" + nested(1'000'000) + "}"));
}

TEST(Json, TakesAnObjectWithVeryManyKeys) {
  std::string text = "{";
  for (int i = 200'000; i > 0; --i) text += fmt::format("\"{:06}\":0,", i);
  text.back() = '}';
  const std::string sorted = SortedJson(ParseJson(text, "the text"));
  EXPECT_EQ(sorted.size(), text.size());
  EXPECT_TRUE(sorted.starts_with(R"({"000001":0,"000002":0,)"));
}

}  // namespace
}  // namespace deltafin::text
