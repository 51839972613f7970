#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/json/json_value.h"

namespace deltafin::fuzz {

// Changes one value of a JSON text. Nearly all changes of its bytes would end as syntax errors.
class JsonMutator {
 public:
  // Keeps the members of a seed, if that is JSON, to graft them onto others.
  void Learn(std::string_view text);
  // Nothing unless `text` is JSON.
  std::optional<std::string> Mutate(std::string_view text, uint64_t seed) const;

 private:
  std::vector<std::pair<std::string, text::JsonValue>> members_;
};

}  // namespace deltafin::fuzz
