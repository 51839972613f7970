#pragma once

#include "model/layer.h"

namespace deltafin {

// Takes the rows in space.sum through every layer and the head, filling the logits and the taps of
// `result`. The index of `layer` is 0.
void RunForward(Layer layer, RoutedExperts& experts, PassResult& result);

}  // namespace deltafin
