#include "compute/gpu/vulkan/spirv.h"

#include <gmock/gmock.h>

#include <map>

namespace deltafin::vulkan {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

// What a module says of its arithmetic.
struct Summary {
  std::map<uint32_t, int> marks;                  // Of NoContraction, by result.
  std::vector<uint32_t> rounded;                  // The results of sums, differences and products.
  std::vector<uint32_t> fused;                    // The results of Fma.
  std::multimap<uint32_t, uint32_t> float_modes;  // With their widths.
};

Summary Summarize(std::span<const uint32_t> words) {
  Summary summary;
  for (size_t at = 5; at < words.size(); at += words[at] >> 16) {
    const uint32_t opcode = words[at] & 0xFFFF;
    if (opcode == 71 && words[at + 2] == 42) ++summary.marks[words[at + 1]];
    if (opcode == 129 || opcode == 131 || opcode == 133) summary.rounded.push_back(words[at + 2]);
    if (opcode == 12 && words[at + 4] == 50) summary.fused.push_back(words[at + 2]);
    if (opcode == 16 && words[at + 2] >= 4459)
      summary.float_modes.emplace(words[at + 2], words[at + 3]);
  }
  return summary;
}

TEST(VulkanSpirv, EveryOperationOfEveryKernelIsMarkedOnce) {
  size_t fused = 0;
  for (const CompiledSource& compiled : CompiledSources()) {
    for (const auto module : {compiled.plain, compiled.emulated}) {
      Summary summary = Summarize(PinArithmetic(PinArithmetic(module, {}), {}));
      for (const auto* results : {&summary.rounded, &summary.fused}) {
        for (const uint32_t result : *results)
          EXPECT_EQ(summary.marks[result], 1) << compiled.source;
      }
      fused += summary.fused.size();
    }
  }
  EXPECT_GT(fused, 0);
}

TEST(VulkanSpirv, AModuleGetsOnlyTheModesThatItIsGiven) {
  constexpr uint32_t kFlush = 4460;
  constexpr uint32_t kPreserve = 4461;
  const auto modes_of = [](const FloatModes& modes) {
    return Summarize(PinArithmetic(CompiledSources().front().plain, modes)).float_modes;
  };
  EXPECT_THAT(modes_of({}), IsEmpty());
  EXPECT_THAT(modes_of({.flush_floats = true}), ElementsAre(Pair(kFlush, 32)));
  EXPECT_THAT(modes_of({.preserve_special_floats = true, .preserve_special_doubles = true}),
              ElementsAre(Pair(kPreserve, 32), Pair(kPreserve, 64)));
}

}  // namespace
}  // namespace deltafin::vulkan
