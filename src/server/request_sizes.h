#pragma once

// Upper estimates of the heap that a request takes at each stage, by which the server keeps within
// its RAM budget.

#include <string_view>

#include "api/answer.h"

namespace deltafin::server {

// No fewer than the values in that JSON, or in as much of it as is valid.
size_t CountJsonValues(std::string_view text);

// While its body is parsed and its prompt is encoded, of which `context` ids are kept. The values
// of a plain completion are ids, and cost less.
size_t BytesToRead(size_t body_bytes, size_t values, bool is_plain, size_t context);

// From then on, before it has any token.
size_t BytesToHold(const api::ApiRequest& request, const GenerateRequest& generation);
// And for each of its answers that the engine has at one time.
size_t BytesOfJob(const api::ApiRequest& request, const GenerateRequest& generation);

// Until the reply has been sent.
size_t BytesOfToken(const api::DrawnToken& token, const text::Tokenizer& tokenizer);

}  // namespace deltafin::server
