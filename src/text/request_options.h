#pragma once

#include "text/chat_request.h"
#include "text/json_field.h"

namespace deltafin {

// The limit, the sampling fields and the stop strings of a request's body. Throws kInvalidInput, or
// kUnsupported for a field that would change the answer and that we lack.
RequestOptions ReadRequestOptions(const JsonField& body);

}  // namespace deltafin
