#pragma once

// Include this only from sources, not from headers: the JSON library is slow to compile.

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "base/fail.h"
#include "tensor/matrix.h"

namespace deltafin {

// Limits far above any real model. They keep size products from overflowing, and tables small.
inline constexpr size_t kMaxWidth = 1 << 20;
inline constexpr size_t kMaxCount = 1 << 12;
inline constexpr size_t kMaxVocab = 1 << 24;
inline constexpr size_t kMaxContext = 1 << 30;

// A JSON object of a config file, with checked accessors. A key that is null counts as absent.
class Section {
 public:
  // `models` names the supported models, for messages.
  Section(const nlohmann::json& object, std::string source,
          const char* models = "Kimi K3, K3.1 Pro or Kimi-Linear", std::string prefix = "")
      : object_(object), source_(std::move(source)), models_(models), prefix_(std::move(prefix)) {}

  bool Has(const char* key) const { return object_.contains(key) && !object_[key].is_null(); }

  Section Child(const char* key) const {
    if (!Get(key).is_object()) Reject(key, "an object");
    return {Get(key), source_, models_, prefix_ + key + "."};
  }

  size_t Count(const char* key, size_t least, size_t most) const {
    if (!IsCount(Get(key), least, most)) {
      Reject(key, fmt::format("a whole number from {} to {}", least, most));
    }
    return Get(key).get<size_t>();
  }

  size_t CountOrZero(const char* key, size_t most) const {
    return Has(key) ? Count(key, 0, most) : 0;
  }

  // A list, or a single number.
  std::vector<size_t> Counts(const char* key, size_t least, size_t most) const {
    if (!Get(key).is_array()) return {Count(key, least, most)};
    for (const nlohmann::json& item : Get(key)) {
      if (!IsCount(item, least, most)) {
        Reject(key, fmt::format("a list of whole numbers from {} to {}", least, most));
      }
    }
    return Get(key).get<std::vector<size_t>>();
  }

  size_t Width(const char* key) const {
    const size_t width = Count(key, 1, kMaxWidth);
    if (width % kWidthStep != 0) Unsupported(key, fmt::format("a multiple of {}", kWidthStep));
    return width;
  }

  size_t WidthOrZero(const char* key) const { return Has(key) ? Width(key) : 0; }

  float Number(const char* key) const {
    if (!Get(key).is_number() || !std::isfinite(Get(key).get<float>())) Reject(key, "a number");
    return Get(key).get<float>();
  }

  float PositiveNumber(const char* key) const {
    if (Number(key) <= 0) Reject(key, "above 0");
    return Number(key);
  }

  std::vector<float> Numbers(const char* key, size_t count, double least, double most) const {
    const auto is_in_range = [&](const nlohmann::json& value) {
      return value.is_number() && value >= least && value <= most;
    };
    const nlohmann::json& values = Get(key);
    if (!values.is_array() || values.size() != count ||
        !std::all_of(values.begin(), values.end(), is_in_range)) {
      Reject(key, fmt::format("{} numbers from {} to {}", count, least, most));
    }
    return values.get<std::vector<float>>();
  }

  bool RequiredFlag(const char* key) const {
    if (!Get(key).is_boolean()) Reject(key, "true or false");
    return Get(key).get<bool>();
  }

  bool Flag(const char* key, bool fallback = false) const {
    return Has(key) ? RequiredFlag(key) : fallback;
  }

  bool Is(const char* key, const nlohmann::json& value) const { return Get(key) == value; }

  void Require(const char* key, const nlohmann::json& value) const {
    if (!Has(key) || !Is(key, value)) Unsupported(key, value.dump());
  }

  void RequireIfPresent(const char* key, const nlohmann::json& value) const {
    if (Has(key)) Require(key, value);
  }

  [[noreturn]] void Reject(const char* key, std::string_view wanted) const {
    Fail(ErrorKind::kCorrupt, "{}: {}{} is {}, but must be {}; restore the model's own file",
         source_, prefix_, key, Show(key), wanted);
  }

  [[noreturn]] void Unsupported(const char* key, std::string_view supported) const {
    Fail(ErrorKind::kUnsupported,
         "{}: {}{} is {}, and only {} is supported; use a checkpoint of {} as released", source_,
         prefix_, key, Show(key), supported, models_);
  }

 private:
  static bool IsCount(const nlohmann::json& value, size_t least, size_t most) {
    return value.is_number_unsigned() && value >= least && value <= most;
  }

  const nlohmann::json& Get(const char* key) const {
    if (!Has(key)) {
      Fail(ErrorKind::kCorrupt, "{} lacks {}{}; restore the model's own file", source_, prefix_,
           key);
    }
    return object_[key];
  }

  std::string Show(const char* key) const {
    if (!Has(key)) return "missing";
    const nlohmann::json& value = Get(key);
    return value.is_structured() ? fmt::format("an {}", value.type_name())
                                 : value.dump(-1, ' ', true).substr(0, 60);
  }

  const nlohmann::json& object_;
  std::string source_;
  const char* models_;
  std::string prefix_;
};

inline nlohmann::json ParseObject(std::string_view text, const std::string& source) {
  try {
    nlohmann::json parsed = nlohmann::json::parse(text);
    if (parsed.is_object()) return parsed;
  } catch (const nlohmann::json::exception& error) {
    const std::string_view reason = error.what();
    Fail(ErrorKind::kCorrupt, "{} is not valid JSON ({}); download it again", source,
         reason.substr(reason.find("] ") + 2, 200));
  }
  Fail(ErrorKind::kCorrupt, "{} is not a JSON object; download it again", source);
}

}  // namespace deltafin
