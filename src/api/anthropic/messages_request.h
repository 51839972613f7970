#pragma once

#include "api/api.h"

namespace deltafin {

ApiRequest ParseMessagesRequest(const JsonField& body);
// For count_tokens, which reads only what shapes the prompt.
ApiRequest ParseCountRequest(const JsonField& body);

}  // namespace deltafin
