#pragma once

// A client of the APIs that needs no socket, with a script in place of the model.

#include <string>
#include <string_view>
#include <vector>

#include "api/api.h"

namespace deltafin::api {

// Parses a request whose prompt is "Hi". `fields` are JSON members that add to it or replace it.
ApiRequest Parse(const Api& api, std::string_view fields = "");
// The request's messages, as "role name: (reasoning) content [call arguments] +tool | ...".
std::string History(const Api& api, std::string_view fields);
// The status, field and code of the request's refusal, or "accepted".
std::string Refusal(const Api& api, std::string_view fields);

// The value at a path such as "choices/0/text": a string's characters, or JSON. Empty if absent.
std::string At(std::string_view json, std::string_view path);

// One Answer, written whole and as a stream with a keep-alive event after each token.
struct Written {
  std::string whole;
  std::vector<std::string> events;  // Each event's data.

  // At(event, path) of all events in a row, leaving out those of another `type` if one is given.
  std::string Joined(std::string_view path, std::string_view type = "") const;
};

// The reply when the model says `script`, in which `<` opens a tag, `^` closes one, `>` separates
// and `$` stops. Without `$` it runs into its limit. The prompt has 10 tokens, 4 of them cached.
Written Generate(const Api& api, std::string_view fields, std::string_view script);

inline constexpr std::string_view kFullScript =
    R"(Let me see.^think><response>It is 🐟.^response><tools><call tool="f">)"
    R"(<argument key="k" type="string">two words^argument>^call>^tools>$)";

}  // namespace deltafin::api
