#pragma once

#include <string>

#include "api/json.h"

namespace deltafin::cli {

// What one part of `deltafin report` found, in both of its forms.
struct Finding {
  std::string text;  // Whole lines.
  api::Json json;
};

}  // namespace deltafin::cli
