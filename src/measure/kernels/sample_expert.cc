#include "measure/kernels/sample_expert.h"

#include <utility>

#include "base/error.h"
#include "measure/synth/synth_values.h"
#include "tensor/coding/encode.h"

namespace deltafin::measure {

SampleExpert::SampleExpert(size_t groups) : plain(groups * (kGroupValueBytes + 1)) {
  RandomStream random(1, 0);
  FillMxfp4Expert(random, plain);
  std::optional<EncodedExpert> encoded = EncodeExpert(plain, groups * kGroupValueBytes);
  DELTAFIN_ASSERT(encoded.has_value());
  coded = std::move(encoded->coded);
}

}  // namespace deltafin::measure
