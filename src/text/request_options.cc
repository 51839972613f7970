#include "text/request_options.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

#include "base/fail.h"

namespace deltafin {
namespace {

using Type = JsonValue::Type;

constexpr int64_t kLargestInt = std::numeric_limits<int>::max();
constexpr int64_t kLargestCount = int64_t{1} << 53;
constexpr size_t kMaxStopStrings = 64;

// A field that would change the answer unless it is empty, false or this number.
struct LackingField {
  std::string_view key;
  double neutral = 0;
  std::string_view remedy = "remove it";
};

constexpr auto kLackingFields = std::to_array<LackingField>({
    {"frequency_penalty"},
    {"presence_penalty"},
    {"repetition_penalty", 1},
    {"repeat_penalty", 1},
    {"typical_p", 1},
    {"logit_bias"},
    {"n", 1, "send one request for each answer"},
    {"best_of", 1},
    {"min_tokens"},
    {"ignore_eos"},
    {"stop_token_ids", 0, "use `stop`"},
    {"echo"},
    {"suffix"},
    {"continue_final_message"},
    {"chat_template_kwargs", 0, "use `reasoning_effort` to control thinking"},
    {"functions", 0, "use `tools`"},
    {"function_call", 0, "use `tool_choice`"},
});

bool IsNeutral(const JsonValue& value, double neutral) {
  if (value.type == Type::kNumber) return JsonToDouble(value) == neutral;
  if (value.type == Type::kBoolean) return value.text == "false";
  return value.text.empty() && value.items.empty();
}

void RefuseLackingFields(const JsonField& body) {
  for (const LackingField& lacking : kLackingFields) {
    const JsonField field = body[lacking.key];
    if (IsNeutral(field.value(), lacking.neutral)) continue;
    Fail(ErrorKind::kUnsupported,
         "`{}` is {}, which would change the answer but is not supported; {}", lacking.key,
         field.Describe(), lacking.remedy);
  }
}

// Not by way of a double, which would make different seeds the same. Negative ones wrap around.
uint64_t ReadSeed(const JsonField& field) {
  const std::string& text = field.value().text;
  const bool negative = text.starts_with('-');
  const char* last = text.data() + text.size();
  uint64_t seed = 0;
  const auto [end, error] = std::from_chars(text.data() + (negative ? 1 : 0), last, seed);
  if (!field.Is(Type::kNumber) || error != std::errc() || end != last) {
    field.Refuse("a whole number of up to 64 bits");
  }
  return negative ? -seed : seed;
}

std::vector<std::string> ReadStopStrings(const JsonField& field) {
  if (field.present() && !field.Is(Type::kString) && !field.Is(Type::kArray)) {
    field.Refuse("a string or an array of strings");
  }
  if (field.value().items.size() > kMaxStopStrings) {
    field.Refuse(fmt::format("at most {} strings", kMaxStopStrings));
  }
  std::vector<std::string> stops;
  for (const JsonField& stop : field.Is(Type::kString) ? std::vector{field} : field.Items()) {
    if (!stop.String().empty()) stops.push_back(stop.String());
  }
  return stops;
}

}  // namespace

RequestOptions ReadRequestOptions(const JsonField& body) {
  RefuseLackingFields(body);
  RequestOptions options;
  if (const JsonField field = body["max_completion_tokens"].Or(body["max_tokens"]);
      field.present()) {
    options.max_tokens = field.Integer(1, kLargestCount);
  }
  if (const JsonField field = body["temperature"]; field.present()) {
    if (field.Number() < 0) field.Refuse("0 or more");
    options.temperature = field.Number();
  }
  if (const JsonField field = body["top_p"]; field.present()) {
    if (field.Number() <= 0 || field.Number() > 1) field.Refuse("above 0 and at most 1");
    options.top_p = field.Number();
  }
  if (const JsonField field = body["top_k"]; field.present()) {
    options.top_k = std::max<int64_t>(field.Integer(-1, kLargestInt), 0);  // -1 is vLLM's "all".
  }
  if (const JsonField field = body["min_p"]; field.present()) {
    if (field.Number() < 0 || field.Number() > 1) field.Refuse("from 0 to 1");
    options.min_p = field.Number();
  }
  if (const JsonField field = body["seed"]; field.present()) options.seed = ReadSeed(field);
  options.stop = ReadStopStrings(body["stop"]);
  return options;
}

}  // namespace deltafin
