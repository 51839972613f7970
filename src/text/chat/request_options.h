#pragma once

#include "text/chat/chat_request.h"
#include "text/json/json_field.h"

namespace deltafin::text {

// Where the APIs differ.
struct OptionNames {
  std::string_view limit = "max_completion_tokens";  // It comes before the others' names.
  std::string_view stop = "stop";
  int least_limit = 1;
};

// The limit, the sampling fields and the stop strings of a request's body. Throws kInvalidInput, or
// kUnsupported for a field that would change the answer and that we lack.
RequestOptions ReadRequestOptions(const JsonField& body, const OptionNames& names = {});

}  // namespace deltafin::text
