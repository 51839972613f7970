#pragma once

// Measures a drive's GB/s for uncached, stripe-sized reads with its queue kept full. Takes about a
// second, and writes up to 1 GiB to an unlinked file, so nothing is left behind. If the folder does
// not exist yet, the drive that would hold it is measured. Throws an Error that says why it cannot,
// and how to state the rate instead.

#include <cstddef>
#include <filesystem>

#include "io/reader/reader.h"

namespace deltafin::io {

double MeasureReadRate(const std::filesystem::path& folder);

// Measures one of the reader's drives on the files that it has there, so nothing is written. Takes
// half a second, during which the reader must have no other work.
double MeasureReadRate(Reader& reader, size_t drive);

}  // namespace deltafin::io
