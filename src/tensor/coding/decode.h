#pragma once

#include <span>

#include "tensor/coding/stream_coder.h"

namespace deltafin {

// Throws kCorrupt unless the size, the prefix codes and the directory are well formed. It does not
// read the streams, which a store's checksums vouch for.
void CheckCodedExpert(const CodedExpert& expert);

// Decodes `count` streams from `first`, with every zero positive. `values` and `scales` get those
// streams' groups. The expert has at least LeastCodedBytes. Whatever they hold, no byte outside
// them is read, and none outside those groups is written.
void DecodeStreams(const CodedExpert& expert, size_t first, size_t count, std::byte* values,
                   std::byte* scales, const StreamCoder& coder = RunnableCoders().front());

// Checks and decodes a whole expert, and gives its zeros their signs. Throws kCorrupt if the signs
// are too few or too many.
void RestoreExpert(const CodedExpert& expert, std::span<const std::byte> zero_signs,
                   std::span<std::byte> plain, const StreamCoder& coder = RunnableCoders().front());

}  // namespace deltafin
