#pragma once

#include "api/api.h"

namespace deltafin {

ApiRequest ParseResponsesRequest(const JsonField& body);

}  // namespace deltafin
