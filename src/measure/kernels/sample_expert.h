#pragma once

#include <cstddef>

#include "base/bytes.h"

namespace deltafin::measure {

// A synthetic expert in both forms, which codes as K3's do.
struct SampleExpert {
  explicit SampleExpert(size_t groups);

  Bytes plain;
  Bytes coded;
};

}  // namespace deltafin::measure
