#include "text/json/json_reader.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <utility>

#include "base/fail.h"
#include "text/utf8.h"

namespace deltafin::text {
namespace {

using Type = JsonValue::Type;

// Each Read function returns false at a fault, which fault() and position() then describe. Text
// that is no JSON is routine in a tool's arguments, so this does not throw.
class JsonReader {
 public:
  enum class Dialect { kStrict, kLoose };

  JsonReader(std::string_view text, Dialect dialect, size_t most_values = SIZE_MAX)
      : text_(text), loose_(dialect == Dialect::kLoose), most_values_(most_values) {}

  bool ReadDocument(JsonValue& value) {
    if (!ReadValue(value, 0)) return false;
    SkipSpace();
    return at_ == text_.size() || Refuse("expected nothing after the value");
  }

  bool ReadMemberTexts(std::vector<JsonMemberText>& members) {
    SkipSpace();
    return Take("{") && ReadMembers([&](std::string key) {
             SkipSpace();
             const size_t start = at_;
             JsonValue value;
             if (!ReadValue(value, 1)) return false;
             if (value.type != Type::kString) value.text = text_.substr(start, at_ - start);
             members.push_back({std::move(key), value.type, std::move(value.text)});
             return true;
           });
  }

  const std::string& fault() const { return fault_; }
  size_t position() const { return at_; }
  bool is_over_limit() const { return is_over_limit_; }

 private:
  bool ReadValue(JsonValue& value, int depth) {
    SkipSpace();
    if (++values_ > most_values_)
      return RefuseSize(fmt::format("it has more than {} values", most_values_));
    if (depth == kMaxJsonDepth && (Peek() == '{' || Peek() == '[')) {
      return RefuseSize(fmt::format("it is nested more than {} deep", kMaxJsonDepth));
    }
    if (Take("{")) return ReadObject(value, depth + 1);
    if (Take("[")) return ReadArray(value, depth + 1);
    if (Take("\"")) {
      value.type = Type::kString;
      return ReadString(value.text);
    }
    if (Take("null")) return true;
    const size_t start = at_;
    value.type = Take("true") || Take("false") ? Type::kBoolean : Type::kNumber;
    if (value.type == Type::kNumber && !SkipNumber()) return false;
    value.text = text_.substr(start, at_ - start);
    return true;
  }

  bool ReadArray(JsonValue& array, int depth) {
    array.type = Type::kArray;
    return ReadList("]", [&] { return ReadValue(array.items.emplace_back(), depth); });
  }

  bool ReadObject(JsonValue& object, int depth) {
    object.type = Type::kObject;
    std::map<std::string, size_t> places;  // Not a hash map, which crafted keys could slow.
    return ReadMembers([&](std::string key) {
      const auto [place, is_new] = places.try_emplace(key, object.keys.size());
      if (is_new) {
        object.keys.push_back(std::move(key));
        object.items.emplace_back();
      }
      return ReadValue(object.items[place->second] = {}, depth);
    });
  }

  template <typename ReadMemberValue>
  bool ReadMembers(const ReadMemberValue& read_value) {
    return ReadList("}", [&] {
      SkipSpace();
      if (!Take("\"")) return Refuse("expected a key in double quotes");
      std::string key;
      if (!ReadString(key)) return false;
      SkipSpace();
      return Take(":") ? read_value(std::move(key)) : Refuse("expected ':'");
    });
  }

  template <typename ReadItem>
  bool ReadList(std::string_view closer, const ReadItem& read_item) {
    SkipSpace();
    if (Take(closer)) return true;
    do {
      if (!read_item()) return false;
      SkipSpace();
    } while (Take(","));
    return Take(closer) || Refuse(fmt::format("expected ',' or '{}'", closer));
  }

  bool ReadString(std::string& text) {
    while (at_ < text_.size()) {
      if (Take("\"")) return true;
      if (Take("\\")) {
        if (!ReadEscape(text)) return false;
        continue;
      }
      const Utf8Character character = FirstCharacter(text_.substr(at_));
      if (character.status != Utf8Character::Status::kValid) return Refuse("expected UTF-8");
      if (character.code < 0x20 && !loose_) {
        return Refuse(R"(a line break or tab in a string must be written as \n or \t)");
      }
      text += text_.substr(at_, character.size);
      at_ += character.size;
    }
    return Refuse("expected a closing quote");
  }

  bool ReadEscape(std::string& text) {
    constexpr std::string_view kLetters = "\"\\/bfnrt";
    constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
    if (const size_t index = kLetters.find(Peek()); index != std::string_view::npos) {
      text += kMeanings[index];
      ++at_;
      return true;
    }
    const std::optional<char32_t> unit = Take("u") ? TakeHexUnit() : std::nullopt;
    if (!unit) return Refuse(R"(this is no escape; write a backslash as \\)");
    AppendUtf8(IsSurrogate(*unit) ? CompleteSurrogate(*unit) : *unit, text);
    return true;
  }

  // Clients that cut a string by UTF-16 units send lone halves, which are no reason to fail.
  char32_t CompleteSurrogate(char32_t high) {
    const size_t start = at_;
    const char32_t low = Take("\\u") ? TakeHexUnit().value_or(0) : 0;
    if (const std::optional<char32_t> code = JoinSurrogates(high, low)) return *code;
    at_ = start;
    return kReplacementCharacter;
  }

  std::optional<char32_t> TakeHexUnit() {
    if (text_.size() - at_ < 4) return std::nullopt;
    const char* digits = &text_[at_];
    uint16_t unit = 0;
    if (std::from_chars(digits, digits + 4, unit, 16).ptr != digits + 4) return std::nullopt;
    at_ += 4;
    return unit;
  }

  bool SkipNumber() {
    if (loose_ && (Take("NaN") || Take("Infinity") || Take("-Infinity"))) return true;
    Take("-");
    if (!Take("0") && !SkipDigits()) return Refuse("expected a value");
    if (Take(".") && !SkipDigits()) return Refuse("expected a digit");
    if (!Take("e") && !Take("E")) return true;
    if (!Take("+")) Take("-");
    return SkipDigits() || Refuse("expected a digit");
  }

  bool SkipDigits() {
    const size_t start = at_;
    while (Peek() >= '0' && Peek() <= '9') ++at_;
    return at_ > start;
  }

  void SkipSpace() { at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size()); }

  char Peek() const { return at_ < text_.size() ? text_[at_] : '\0'; }

  bool Take(std::string_view expected) {
    if (!text_.substr(at_).starts_with(expected)) return false;
    at_ += expected.size();
    return true;
  }

  bool Refuse(std::string fault) {
    fault_ = std::move(fault);
    return false;
  }

  bool RefuseSize(std::string fault) {
    is_over_limit_ = true;
    return Refuse(std::move(fault));
  }

  std::string_view text_;
  bool loose_;
  size_t most_values_;
  size_t values_ = 0;
  size_t at_ = 0;
  std::string fault_;
  bool is_over_limit_ = false;
};

std::string DescribeStart(std::string_view text) {
  if (text.empty()) return "the end of the text";
  const Utf8Character character = FirstCharacter(text);
  if (character.status != Utf8Character::Status::kValid || character.code < 0x20) {
    return fmt::format("the byte 0x{:02X}", static_cast<uint8_t>(text[0]));
  }
  return fmt::format("`{}`", text.substr(0, character.size));
}

}  // namespace

JsonValue ParseJson(std::string_view text, std::string_view name, size_t most_values) {
  JsonReader reader(text, JsonReader::Dialect::kStrict, most_values);
  JsonValue value;
  if (reader.ReadDocument(value)) return value;
  const std::string_view before = text.substr(0, reader.position());
  const std::string_view line = before.substr(before.rfind('\n') + 1);  // npos + 1 is 0.
  const auto begins_character = [](char byte) { return (byte & 0xC0) != 0x80; };
  Fail(ErrorKind::kInvalidInput, "{} is {} at line {}, column {} ({}): {}", name,
       reader.is_over_limit() ? "over a limit" : "not valid JSON",
       std::ranges::count(before, '\n') + 1, std::ranges::count_if(line, begins_character) + 1,
       DescribeStart(text.substr(reader.position())), reader.fault());
}

bool IsValidJson(std::string_view text) {
  JsonValue value;
  return JsonReader(text, JsonReader::Dialect::kStrict).ReadDocument(value);
}

std::optional<std::vector<JsonMemberText>> ReadLooseJsonObject(std::string_view text) {
  std::vector<JsonMemberText> members;
  if (!JsonReader(text, JsonReader::Dialect::kLoose).ReadMemberTexts(members)) return std::nullopt;
  return members;
}

}  // namespace deltafin::text
