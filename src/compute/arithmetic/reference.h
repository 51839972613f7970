#pragma once

#include <memory>

#include "compute/backend.h"

namespace deltafin {

// The chains of a dot product. Chain c takes columns 2c and 2c + 1 of every kWidthStep.
inline constexpr size_t kDotChains = 16;
// Each chain of a sum over the keys of KDA's state takes this many consecutive keys.
inline constexpr size_t kKdaChainKeys = 32;
// Each chain of an index score takes this many consecutive heads.
inline constexpr size_t kIndexChainHeads = 8;
// What KDA adds to the squared length of a query or a key.
inline constexpr float kKdaLengthEps = 1e-6F;

// The definition of every operation's bits, as plain loops on one thread. It runs on any processor.
std::unique_ptr<Backend> MakeReferenceBackend(const BackendOptions& options);

}  // namespace deltafin
