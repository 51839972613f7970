#pragma once

// Reads the values of flags. Each function throws kUsage, saying what is allowed.

#include <cstdint>
#include <string>
#include <vector>

#include "base/token.h"
#include "text/chat_request.h"

namespace deltafin {

uint64_t ParseCount(const std::string& text, uint64_t least, uint64_t most);
double ParseNumber(const std::string& text, double least, double most);
// Any 64-bit number; a negative one stands for its bit pattern.
uint64_t ParseSeed(const std::string& text);
// Separated by commas or blanks, with or without the brackets that `tokenize` prints.
std::vector<TokenId> ParseIds(const std::string& text);
ReasoningEffort ParseEffort(const std::string& text);

}  // namespace deltafin
