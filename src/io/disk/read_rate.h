#pragma once

// How fast a drive gives a store's stripes, uncached and with its queue kept full, in GB/s.

#include <cstddef>
#include <filesystem>

#include "io/reader/reader.h"

namespace deltafin::io {

// Takes about a second, and writes up to 1 GiB in a file that has no name, so nothing is left
// behind. For a folder that is yet to be made, the drive that would hold it is measured. Throws an
// Error that says why it cannot, and how to state the rate instead.
double MeasureReadRate(const std::filesystem::path& folder);

// From the files that the reader has on one of its drives, so nothing is written. It takes half a
// second, during which the reader must have no other work.
double MeasureReadRate(Reader& reader, size_t drive);

}  // namespace deltafin::io
