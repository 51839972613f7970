#pragma once

#include "api/api.h"

namespace deltafin::api {

ApiRequest ParseResponsesRequest(const text::JsonField& body);

}  // namespace deltafin::api
