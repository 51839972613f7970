#pragma once

#include <cstddef>

namespace deltafin {
class LoadedModel;
}

namespace deltafin::plan {

// The share of a token's time that is lost because `bytes` of the back end's memory, already in
// use, cannot hold weights. Assumes that the drives are the bottleneck.
double DisplacementCost(LoadedModel& model, size_t bytes);

}  // namespace deltafin::plan
