#pragma once

// Lets the hosts of an MPI job prove that they have the same weights.

#include <cstdint>
#include <filesystem>

#include "io/files/file.h"

namespace deltafin {

// A checksum of some parts of a file, which is quick and tells it from another model's.
uint64_t SampleFile(const io::File& file);

// Identifies a model's weights, alike on every machine and for every share. 0 means unknown.
struct WeightsMark {
  uint64_t digests = 0;  // The shards' combined digests. A store of version 0.1 may lack them.
  uint64_t samples = 0;  // The sum of the shards' samples. A store from the hub has none.
};

// `model` is a checkpoint's folder or a store's. A checkpoint is hashed, unless its digests are
// memoized. Throws like OpenModel.
WeightsMark MarkWeights(const std::filesystem::path& model);

}  // namespace deltafin
