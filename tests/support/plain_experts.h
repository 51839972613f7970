#pragma once

// Experts in their plain form, which between them reach every part of the coded one.

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/random.h"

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

// What a decoder gives for a plain expert.
Bytes WithPositiveZeros(Bytes plain);

// Overwrites bytes of a coded expert, in a way that `random` picks. It may also cut the expert
// short, to no less than LeastCodedBytes.
Bytes Damage(RandomStream& random, Bytes coded, size_t groups);

}  // namespace deltafin
