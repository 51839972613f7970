#include "plan/coded_sample.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "base/error.h"
#include "base/random.h"
#include "tensor/coding/encode.h"

namespace deltafin::plan {
namespace {

// Of 128 of K3's weights, how many have each magnitude. A decoder's time depends on little else.
constexpr std::array kMagnitudeCounts = {15, 28, 25, 20, 20, 13, 6, 1};
constexpr uint8_t kCommonestScale = 121;
constexpr uint64_t kGroupsPerLowerScale = 7;
// The rest of the values repeat these, which are too many for a CPU to learn their branches.
constexpr size_t kDrawnValueBytes = 256 * kKiB;

}  // namespace

Bytes DrawCodedExpert(size_t groups) {
  std::vector<uint8_t> values;
  for (uint8_t value = 0; value < 16; ++value)
    values.insert(values.end(), kMagnitudeCounts[value % 8], value);
  RandomStream random(0, 0);
  const auto draw = [&] { return values[random.NextBits() % values.size()]; };

  const CodedExpert sizes = {.groups = groups};
  Bytes plain(sizes.plain_bytes());
  for (size_t i = 0; i < sizes.value_bytes(); ++i) {
    plain[i] = i < kDrawnValueBytes ? static_cast<std::byte>(16 * draw() + draw())
                                    : plain[i - kDrawnValueBytes];
  }
  for (size_t i = sizes.value_bytes(); i < plain.size(); ++i) {
    const bool is_lower = random.NextBits() % kGroupsPerLowerScale == 0;
    plain[i] = static_cast<std::byte>(kCommonestScale - (is_lower ? 1 : 0));
  }
  std::optional<EncodedExpert> expert = EncodeExpert(plain, SIZE_MAX);
  DELTAFIN_ASSERT(expert.has_value());
  return std::move(expert->coded);
}

}  // namespace deltafin::plan
