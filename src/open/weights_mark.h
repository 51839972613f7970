#pragma once

// Lets the hosts of a job prove that they have the same weights.

#include <cstdint>
#include <filesystem>

#include "io/files/file.h"

namespace deltafin {

// The ModelFile::sample of a file.
uint64_t SampleFile(const io::File& file);

// It is the same on every machine, and for every share. A value that is not known is 0.
struct WeightsMark {
  uint64_t digests = 0;  // Of the shards. A store of version 0.1 lacks them until it is checked.
  uint64_t samples = 0;  // A store from the hub has none.
};

// Of a checkpoint's folder or a store's. A checkpoint is hashed, unless its digests are remembered.
// Throws like OpenModel.
WeightsMark MarkWeights(const std::filesystem::path& model);

}  // namespace deltafin
