#pragma once

#include <cstddef>

#include "base/bytes.h"

namespace deltafin::plan {

// A coded expert of so many groups, whose values are as frequent as K3's, so that it takes as long
// to decode.
Bytes DrawCodedExpert(size_t groups);

}  // namespace deltafin::plan
