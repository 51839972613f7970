#pragma once

#include <cstddef>

namespace deltafin {
class LoadedModel;
}

namespace deltafin::plan {

// What it costs that so many bytes of the back end's memory, which are in use now, keep no weights:
// a share of a token's time, if the drives bind.
double DisplacementCost(LoadedModel& model, size_t bytes);

}  // namespace deltafin::plan
