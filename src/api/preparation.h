#pragma once

// From a request that has been read to the work for the engine, for the server and for batches.

#include <string_view>

#include "api/api.h"
#include "engine/requests.h"

namespace deltafin::api {

// Headers of a reply, each a list of places in the request.
inline constexpr std::string_view kLeftOutHeader = "Deltafin-Left-Out";
inline constexpr std::string_view kUnenforcedHeader = "Deltafin-Not-Enforced";

struct Preparation {
  const text::Tokenizer& tokenizer;
  const ImageIntake& images;
  const RequestDefaults& defaults;
  std::string_view owner;  // Of its saved prefixes, beside its tenant. Empty for the command line.
  PreparationLimits limits;
  ImageIntake::MakeRoom make_room;
};

// The generation for the request's first answer. Afterwards the request has its headers, and keeps
// only what its reply is read and written by. Throws as MakeGenerateRequest does.
GenerateRequest Prepare(const Preparation& with, ApiRequest& request);

// The rows of the prompt that it would have.
size_t CountPromptTokens(const Preparation& with, ApiRequest request);

}  // namespace deltafin::api
