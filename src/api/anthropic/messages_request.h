#pragma once

#include "api/api.h"

namespace deltafin::api {

ApiRequest ParseMessagesRequest(const text::JsonField& body);
// For count_tokens, which reads only what shapes the prompt.
ApiRequest ParseCountRequest(const text::JsonField& body);

}  // namespace deltafin::api
