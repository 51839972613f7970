#pragma once

#include "api/api.h"

namespace deltafin::api {

ApiRequest ParseMessagesRequest(const text::JsonField& body);
// Parses a count_tokens request, reading only the fields that shape the prompt.
ApiRequest ParseCountRequest(const text::JsonField& body);

}  // namespace deltafin::api
