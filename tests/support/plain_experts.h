#pragma once

// Experts in their plain form, which between them reach every part of the coded one.

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/error.h"
#include "base/random.h"
#include "tensor/coding/encode.h"

namespace deltafin {

// Its groups have scale 121 or 120, and a few have 119. Under the first, its values suit a prefix
// code with `short_heads`, and under the others one with 8 - short_heads. Zeros have either sign.
Bytes DrawExpert(RandomStream& random, size_t groups, unsigned short_heads);

struct ExpertCase {
  std::string name;
  Bytes plain;

  size_t groups() const;
};

std::vector<ExpertCase> ListExpertCases();

// `plain` has no NaN scale. This is inline, so that only its callers must link the coder.
inline EncodedExpert EncodeAtAnySize(const Bytes& plain,
                                     const StreamCoder& coder = RunnableCoders().front()) {
  std::optional<EncodedExpert> encoded = EncodeExpert(plain, SIZE_MAX, coder);
  DELTAFIN_ASSERT(encoded.has_value());
  return std::move(*encoded);
}

// What a decoder gives for a plain expert.
Bytes WithPositiveZeros(Bytes plain);

// Overwrites bytes of a coded expert, in a way that `random` picks. It may also cut the expert
// short, to no less than LeastCodedBytes.
Bytes Damage(RandomStream& random, Bytes coded, size_t groups);

}  // namespace deltafin
