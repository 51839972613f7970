#pragma once

#include "model/k3/live_rows.h"

namespace deltafin {

// Takes the embeddings in the running sum through all layers, and fills in the taps and logits.
void RunForward(const ModelConfig& config, Backend& backend, Weights& weights,
                RoutedExperts& experts, const PassRequest& request, LiveRows& rows,
                PassResult& result);

}  // namespace deltafin
