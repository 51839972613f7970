#pragma once

// What the server and batches add to PrepareRequest: prefix scopes, and notices as headers.

#include <string_view>

#include "api/api.h"
#include "engine/requests.h"

namespace deltafin::api {

// Keeps the saved prefixes of each owner and tenant apart. The command line's owner is empty.
std::string PrefixScopeOf(std::string_view owner, const ApiRequest& request);

// Makes the engine's request for the first choice. Afterwards `request` has its reply's headers,
// and keeps only what parsing and writing the reply need. Throws as PrepareRequest does.
GenerateRequest Prepare(const Preparation& with, ApiRequest& request);

}  // namespace deltafin::api
