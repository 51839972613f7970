#pragma once

#include <optional>
#include <span>

#include "base/bytes.h"
#include "tensor/coding/stream_coder.h"

namespace deltafin {

struct EncodedExpert {
  Bytes coded;
  // A bit for each zero weight, in the plain form's order, which is set if the zero is negative.
  Bytes zero_signs;
};

// Fits prefix codes to a plain expert, and codes it. The result depends on `plain` alone. It is
// empty if `coded` would take more than `most_bytes`, or if a scale is NaN, which only the plain
// form is checked for.
std::optional<EncodedExpert> EncodeExpert(std::span<const std::byte> plain, size_t most_bytes,
                                          const StreamCoder& coder = RunnableCoders().front());

}  // namespace deltafin
