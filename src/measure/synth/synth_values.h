#pragma once

// Random weights that are distributed like trained ones, so that they compute and compress alike.

#include <cstddef>
#include <span>

#include "base/random.h"
#include "format/schema.h"

namespace deltafin::measure {

// Escapes per 1,024 weights in samples of K3's matrices. docs/benchmarks.md has the source.
inline constexpr double kOrdinaryEscapes = 0.2;
inline constexpr double kDenseMlpEscapes = 1.2;
inline constexpr double kDecayEscapes = 1.9;
inline constexpr double kSharedGateOrUpEscapes = 2.8;
inline constexpr double kSharedDownEscapes = 5.2;
double RealEscapesPer1024(const ModelConfig& config, TensorId matrix);

// Fills whole rows of `cols` values: Gaussian, with a spread that varies from row to row. Some
// columns, the same in every call, are so weak that the rows pack with that many escapes.
void FillBf16Rows(RandomStream& random, size_t cols, double escapes_per_1024,
                  std::span<std::byte> out);

// Both draw independent values with the frequencies counted in K3's released experts, which for a
// code depend on its group's scale.
void FillMxfp4Scales(RandomStream& random, std::span<std::byte> out);
void FillMxfp4Codes(RandomStream& random, std::span<const std::byte> scales,
                    std::span<std::byte> out);
// Fills an expert in its plain form: the codes of all groups, and then their scales.
void FillMxfp4Expert(RandomStream& random, std::span<std::byte> out);

// One value of a norm, a bias or a convolution.
float DrawParameter(RandomStream& random, Role role);

}  // namespace deltafin::measure
