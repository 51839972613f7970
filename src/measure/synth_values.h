#pragma once

// Random weights that are distributed like trained ones, so that they compute and compress alike.

#include <cstddef>
#include <span>

#include "base/random.h"
#include "format/schema.h"

namespace deltafin {

// Whole rows of `cols` values: Gaussian, with a spread that varies from row to row.
void FillBf16Rows(RandomStream& random, size_t cols, std::span<std::byte> out);

// By the shares counted in K3's released experts.
void FillMxfp4Codes(RandomStream& random, std::span<std::byte> out);
void FillMxfp4Scales(RandomStream& random, std::span<std::byte> out);

// One value of a norm, a bias or a convolution.
float DrawParameter(RandomStream& random, Role role);

}  // namespace deltafin
