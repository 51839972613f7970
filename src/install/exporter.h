#pragma once

#include <filesystem>

#include "base/threads/worker_pool.h"
#include "store/store.h"

namespace deltafin::install {

// Writes the main model's original files, each under its name only when it is whole. A file that is
// there already is compared, and never changed: one that differs throws. So does one that an
// unfinished store lacks, after the others are written, unless it is there already. Only an
// unchecked import may lack files that are not shards. Returns how many of the files the folder
// has.
size_t ExportModel(const store::Store& store, const std::filesystem::path& folder,
                   WorkerPool& workers);

}  // namespace deltafin::install
