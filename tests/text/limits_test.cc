// Each limit that the manual states for a request, at it and just above it.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <array>
#include <functional>

#include "support/errors.h"
#include "support/files.h"
#include "text/chat/chat_request.h"
#include "text/grammar/schema.h"
#include "text/json/json_reader.h"
#include "text/requests.h"
#include "text/text_file.h"

namespace deltafin::text {
namespace {

std::string Repeat(std::string_view text, size_t times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

TEST(Limits, OfARequestsFields) {
  const auto stops = [](size_t count) { return "[" + Repeat(R"("a",)", count - 1) + R"("a"])"; };
  const std::vector<std::array<std::string, 3>> cases = {
      {"n", "64", "65"},
      {"stop", stops(64), stops(65)},
      {"top_p", "1", "1.000001"},
      {"min_p", "1", "1.000001"},
      {"top_k", "-1", "-2"},
      {"frequency_penalty", "2", "2.000001"},
      {"presence_penalty", "-2", "-2.000001"},
      {"logit_bias", R"({"1": 100, "2": -100})", R"({"1": -100.001})"},
      {"seed", "18446744073709551615", "18446744073709551616"},
  };
  for (const auto& field : cases) {
    const auto parse = [&](const std::string& value) {
      ParseChatRequest(fmt::format(R"({{"prompt": "Hi", "{}": {}}})", field[0], value));
    };
    EXPECT_NO_THROW(parse(field[1])) << field[0];
    EXPECT_TRUE(FailsWith(ErrorKind::kInvalidInput, {"`" + field[0]}, [&] { parse(field[2]); }));
  }
}

void ExpectSchemaLimit(size_t limit, std::string_view phrase,
                       const std::function<std::string(size_t)>& schema_of) {
  const auto compile = [&](size_t size) {
    grammar::WorkBudget budget;
    grammar::CompileSchema(ParseJson(schema_of(size), "it"), {}, budget);
  };
  EXPECT_NO_THROW(compile(limit)) << phrase;
  EXPECT_TRUE(FailsWith(ErrorKind::kUnsupported, {phrase}, [&] { compile(limit + 1); }));
}

TEST(Limits, OfASchema) {
  const auto pattern = [](const std::string& text) {
    return fmt::format(R"({{"type": "string", "pattern": "{}"}})", text);
  };
  ExpectSchemaLimit(64, "groups nested more than 64", [&](size_t depth) {
    return pattern(Repeat("(", depth) + "a" + Repeat(")", depth));
  });
  ExpectSchemaLimit(16'384, "16384",
                    [&](size_t bytes) { return pattern("[" + Repeat("a", bytes - 2) + "]"); });
  // The start and the dead end are states too.
  ExpectSchemaLimit(4096, "4096 states",
                    [&](size_t states) { return pattern(fmt::format("^a{{{}}}$", states - 2)); });
  ExpectSchemaLimit(64, "nested more than 64", [](size_t depth) {
    std::string chain;  // The root is the first of them.
    for (size_t next = 3; next <= depth; ++next)
      chain += fmt::format(R"("{}": {{"$ref": "#/$defs/{}"}}, )", next - 1, next);
    return fmt::format(R"({{"$ref": "#/$defs/2", "$defs": {{{}"{}": {{}}}}}})", chain, depth);
  });
  ExpectSchemaLimit(20, "20 digits", [](size_t digits) {
    return fmt::format(R"({{"const": {}}})", Repeat("9", digits));
  });
  ExpectSchemaLimit(17, "17 after", [](size_t digits) {
    return fmt::format(R"({{"const": 0.{}}})", Repeat("9", digits));
  });
}

TEST(Limits, OfAFile) {
  const TempFolder folder;
  Spit(folder / "file", "");
  std::filesystem::resize_file(folder / "file", 256'000'000);
  EXPECT_EQ(ReadBytes(folder / "file").size(), 256'000'000);
  std::filesystem::resize_file(folder / "file", 256'000'001);
  EXPECT_TRUE(FailsWith(ErrorKind::kInvalidInput, {"over 256 MB"},
                        [&] { ReadUncheckedLines(folder / "file"); }));
}

}  // namespace
}  // namespace deltafin::text
