#pragma once

// The indexer of K3.1's sparse attention. It scores every earlier position for a token, and MLA
// then attends to the best alone.

#include <span>

#include "model/k3/layer.h"

namespace deltafin {

// Makes every row's index queries, gates and key. MLA's query latent must be ready.
void ProjectIndexer(const Layer& layer);

// Fills `chosen` for as many rows of the pass from `first_row`. They are consecutive rows of one
// sequence from `first_position`, at least top_k, and their keys are in its cache `blocks`.
void RunIndexer(const Layer& layer, size_t first_row, size_t first_position,
                std::span<const float* const> blocks, Rows chosen);

}  // namespace deltafin
