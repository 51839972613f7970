#pragma once

// What the APIs' writers share. It is for their sources only, being slow to compile.

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "api/reply_text.h"

namespace deltafin::api {

using Json = nlohmann::ordered_json;

// On one line. A token or a path need not be UTF-8.
std::string Dump(const Json& json);
// A value that Dump writes as it is: JSON, or the mark of a ScoreList.
Json Verbatim(std::string_view text);
// An event that is named after its `type`, if it has one.
std::string FormatEvent(const Json& json);

Json ToJson(const RequestProgress& progress);

Json OpenAiErrorToJson(const ApiError& error);
std::string FormatOpenAiError(const ApiError& error);

}  // namespace deltafin::api
