#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tensor/spine_form.h"

namespace deltafin {

class LoadedModel;

// The model that computed a state: all that it depends on beside its tokens and kArithmeticVersion.
struct PrefixMaker {
  uint64_t identity = 0;
  uint64_t fingerprint = 0;
  std::string modes;  // Those that can be lossy, such as "exact spine, f32 cache".

  // The modes and the arithmetic's version, as a prefix file names them.
  std::string Arithmetic() const;
  // A hash of the model and its arithmetic.
  uint64_t Signature() const;
};

PrefixMaker MakerOf(LoadedModel& model, SpineForm spine);

// Whether a prefix file's arithmetic has a version before this program's.
bool IsEarlierArithmetic(std::string_view arithmetic);

}  // namespace deltafin
