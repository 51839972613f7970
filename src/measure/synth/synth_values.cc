#include "measure/synth/synth_values.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>
#include <vector>

#include "base/portable_math.h"
#include "tensor/bf16.h"
#include "tensor/coding/coded_expert.h"

namespace deltafin::measure {
namespace {

// Values are drawn by looking up 16 random bits, four to a draw, which keeps up with a drive.
constexpr size_t kTableSize = 1 << 16;

// Published counts from the released experts: the magnitudes 0, 0.5, 1, 1.5, 2, 3, 4 and 6, with
// either sign equally likely, under the scales 120 and 121; and the scale bytes from 118. Only the
// total of the other scales is published, so its split is a guess, and they take the magnitudes of
// the nearer of the two.
using MagnitudeShares = std::array<double, 8>;
constexpr MagnitudeShares kPercentUnder120 = {6.6, 13.6, 13.1, 12.3, 15.8, 17.0, 16.0, 5.7};
constexpr MagnitudeShares kPercentUnder121 = {12.4, 23.6, 20.3, 15.9, 15.3, 9.3, 3.1, 0.2};
constexpr std::array kScalePercent = {0.1, 0.6, 14.0, 84.7, 0.5, 0.1};
constexpr size_t kFirstScale = 118;

constexpr double kRowSpread = 0.25;  // Of the logarithm of a row's standard deviation.

// The released matrices' deviation, and the smallest weight in the window of such a row.
constexpr double kRealDeviation = 0.02;
constexpr double kSmallestCoded = 0x1p-19;
// The escape rate counted without weak columns. The Gaussian table has few values so small.
constexpr double kGaussianEscapesPer1024 = 0.02;
// In the shared experts' down, about 4% of the weights are weak, and this share of those escape.
constexpr double kEscapingShareOfWeak = 0.13;

struct WeakColumns {
  std::vector<size_t> columns;
  double deviation = 0;  // On the scale of kRealDeviation.
};

WeakColumns ChooseWeakColumns(size_t cols, double escapes_per_1024) {
  const double escapes = (escapes_per_1024 - kGaussianEscapesPer1024) / 1024 * cols;
  if (escapes <= 0) return {};
  WeakColumns weak = {std::vector<size_t>(cols)};
  std::iota(weak.columns.begin(), weak.columns.end(), 0);
  std::ranges::sort(weak.columns, {}, [&](size_t column) { return MixBits(cols + column); });
  weak.columns.resize(std::min<size_t>(cols, std::ceil(escapes / kEscapingShareOfWeak)));
  // Near zero, a Gaussian's density is flat.
  weak.deviation = kSmallestCoded * std::sqrt(2 / std::numbers::pi) * weak.columns.size() / escapes;
  return weak;
}

double DrawGaussian(RandomStream& random) {
  const double radius = std::sqrt(-2 * portable::Log(1 - random.NextUniform()));
  return radius * portable::CosSinOf(2 * std::numbers::pi * random.NextUniform()).cos;
}

// Byte `first + i` takes a part of the table in proportion to shares[i].
std::vector<std::byte> TabulateBytes(std::span<const double> shares, size_t first) {
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  std::vector<std::byte> table;
  double sum = 0;
  for (size_t i = 0; i < shares.size(); ++i) {
    sum += shares[i];
    table.resize(std::lround(sum / total * kTableSize), static_cast<std::byte>(first + i));
  }
  return table;
}

std::vector<std::byte> TabulatePairs(const MagnitudeShares& shares) {
  std::array<double, 256> pairs{};
  for (size_t byte = 0; byte < pairs.size(); ++byte)
    pairs[byte] = shares[byte % 8] * shares[byte / 16 % 8];
  return TabulateBytes(pairs, 0);
}

template <typename Store>
void DrawIndices(RandomStream& random, size_t count, const Store& store) {
  uint64_t bits = 0;
  for (size_t i = 0; i < count; ++i, bits >>= 16) {
    if (i % 4 == 0) bits = random.NextBits();
    store(i, bits % kTableSize);
  }
}

void FillBytes(RandomStream& random, const std::byte* table, std::span<std::byte> out) {
  DrawIndices(random, out.size(), [=](size_t i, size_t index) { out[i] = table[index]; });
}

}  // namespace

double RealEscapesPer1024(const ModelConfig& config, TensorId matrix) {
  const bool is_dense = matrix.layer < config.dense_layers;
  switch (matrix.role) {
    case Role::kMlpGate:
    case Role::kMlpUp:
      return is_dense ? kDenseMlpEscapes : kSharedGateOrUpEscapes;
    case Role::kMlpDown:
      return is_dense ? kDenseMlpEscapes : kSharedDownEscapes;
    case Role::kDecay:
      return kDecayEscapes;
    default:
      return kOrdinaryEscapes;
  }
}

void FillBf16Rows(RandomStream& random, size_t cols, double escapes_per_1024,
                  std::span<std::byte> out) {
  static const std::vector<float> gaussians = [] {
    RandomStream fixed(0, 0);
    std::vector<float> table(kTableSize);
    for (size_t i = 0; i < kTableSize; i += 2) {
      table[i] = static_cast<float>(DrawGaussian(fixed));
      table[i + 1] = -table[i];  // A mean other than 0 would add up along a row.
    }
    return table;
  }();
  // A power of four moves all weights by whole levels, and so keeps the escapes. This one brings
  // the deviation near 1 / sqrt(cols), which keeps the activations' size.
  const double octaves = portable::Log(kRealDeviation * std::sqrt(cols)) / std::numbers::ln2;
  const double scale = std::ldexp(1.0, 2 * static_cast<int>(std::round(octaves / -2)));
  const WeakColumns weak = ChooseWeakColumns(cols, escapes_per_1024);
  std::vector<uint16_t> row(cols);
  for (size_t at = 0; at < out.size(); at += cols * sizeof(uint16_t)) {
    const auto deviation = static_cast<float>(scale * kRealDeviation *
                                              portable::Exp(kRowSpread * DrawGaussian(random)));
    DrawIndices(random, cols, [&, table = gaussians.data()](size_t i, size_t index) {
      row[i] = FloatToBf16(table[index] * deviation);
    });
    DrawIndices(random, weak.columns.size(), [&](size_t i, size_t index) {
      row[weak.columns[i]] =
          FloatToBf16(static_cast<float>(gaussians[index] * scale * weak.deviation));
    });
    std::memcpy(out.data() + at, row.data(), cols * sizeof(uint16_t));
  }
}

void FillMxfp4Scales(RandomStream& random, std::span<std::byte> out) {
  static const std::vector<std::byte> table = TabulateBytes(kScalePercent, kFirstScale);
  FillBytes(random, table.data(), out);
}

void FillMxfp4Codes(RandomStream& random, std::span<const std::byte> scales,
                    std::span<std::byte> out) {
  static const std::array tables = {TabulatePairs(kPercentUnder120),
                                    TabulatePairs(kPercentUnder121)};
  for (size_t group = 0; group < scales.size(); ++group) {
    FillBytes(random, tables[scales[group] > std::byte{120} ? 1 : 0].data(),
              out.subspan(group * kGroupValueBytes, kGroupValueBytes));
  }
}

void FillMxfp4Expert(RandomStream& random, std::span<std::byte> out) {
  const std::span<std::byte> scales = out.last(out.size() / (kGroupValueBytes + 1));
  FillMxfp4Scales(random, scales);
  FillMxfp4Codes(random, scales, out.first(out.size() - scales.size()));
}

float DrawParameter(RandomStream& random, Role role) {
  const auto around = [&](double mean, double deviation) {
    return static_cast<float>(mean + deviation * DrawGaussian(random));
  };
  switch (role) {
    case Role::kAttentionMixProbe:
    case Role::kFeedForwardMixProbe:
    case Role::kOutputMixProbe:
    case Role::kRouterBias:
    case Role::kIndexKeyBias:
      return around(0, 0.01);
    case Role::kQueryConv:
    case Role::kKeyConv:
    case Role::kValueConv:
      return around(0, 0.5);
    case Role::kDecayLogRate:
      return around(0, 0.3);
    case Role::kDecayBias:
      return around(-4, 1);  // Memories of a few to some hundred tokens.
    default:
      return around(1, 0.1);  // A norm.
  }
}

}  // namespace deltafin::measure
