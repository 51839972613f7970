#pragma once

#include <cstddef>

namespace deltafin {
class LoadedModel;
}

namespace deltafin::plan {

// Unrelated requests that decode in the same passes.
struct Sharing {
  size_t requests = 1;
  double gain = 1;  // Their tokens a second, against a lone request's, if the drives bind.
};

// The fewest requests, up to `most` and to 64, that are about as fast together as any number. Each
// has that context. The model must be newly loaded, and is left so.
Sharing ChooseSharing(LoadedModel& model, size_t context, size_t most);

}  // namespace deltafin::plan
