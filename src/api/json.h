#pragma once

// JSON helpers for writing replies. Slow to compile, so only the APIs' .cc files include it.

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "api/reply_text.h"

namespace deltafin::api {

using Json = nlohmann::ordered_json;

// Serializes on one line. Invalid UTF-8, as in a token or a path, becomes U+FFFD.
std::string Dump(const Json& json);
// A value that Dump writes as it is: JSON, or the mark of a ScoreList.
Json Verbatim(std::string_view text);
// One server-sent event, named after the JSON's `type` if it has one.
std::string FormatEvent(const Json& json);

Json ToJson(const RequestProgress& progress);

Json OpenAiErrorToJson(const ApiError& error);
std::string FormatOpenAiError(const ApiError& error);

}  // namespace deltafin::api
