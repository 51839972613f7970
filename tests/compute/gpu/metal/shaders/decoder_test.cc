// The shared decoder's accesses, which only a text that runs as C++ can check to the word.

#include <gtest/gtest.h>

#include <array>

#include "compute/gpu/metal/shaders/shaders.h"
#include "compute/gpu/metal/source.h"
#include "support/plain_experts.h"

namespace deltafin::metal {
namespace {

// The coded bytes, the values and the scales each lie in a region of just their size.
class SharedDecoder : public testing::Test, public DeviceMemory {
 protected:
  static constexpr uint64_t kRegionStep = uint64_t{1} << 40;

  Region Find(uint64_t address) const override {
    const size_t index = address / kRegionStep - 1;
    return index < regions.size() ? regions.at(index) : Region();
  }

  // Returns the plain form of `groups` from `first`. Throws at any access outside the regions.
  Bytes Decode(Bytes coded, uint32_t expert_groups, uint32_t first, uint32_t groups) {
    Bytes plain(groups * (kGroupValueBytes + 1));
    regions = {{{kRegionStep, coded.size(), coded.data()},
                {2 * kRegionStep, plain.size() - groups, plain.data()},
                {3 * kRegionStep, groups, &plain[plain.size() - groups]}}};
    const gpu::DecodeArguments arguments = {
        .only = {regions[0].address, regions[1].address, regions[2].address,
                 static_cast<uint32_t>(coded.size() / sizeof(uint32_t)), first},
        .expert_groups = expert_groups,
        .groups = groups};
    // There are more workgroups than the groups need, as for the shorter entries of a list.
    shader->run({CountStreams(groups) / gpu::kDecodedStreams + 2},
                std::as_bytes(std::span(&arguments, 1)), *this, false);
    return plain;
  }

  const Shader* shader = FindShader(SourceOf(gpu::Kernel::kDecode, Build::kPlain));
  std::array<Region, 3> regions;
};

TEST_F(SharedDecoder, ReadsNothingBeyondASoundExpert) {
  for (const ExpertCase& test : ListExpertCases()) {
    const Bytes coded = EncodeAtAnySize(test.plain).coded;
    EXPECT_TRUE(Decode(coded, test.groups(), 0, test.groups()) == WithPositiveZeros(test.plain))
        << test.name;
  }
}

TEST_F(SharedDecoder, StaysInBoundsOnDamagedExperts) {
  RandomStream random(5, 0);
  for (size_t steps = 1; steps <= 20; ++steps) {
    const size_t groups = steps * kCodedGroupStep;
    const Bytes sound = EncodeAtAnySize(DrawExpert(random, groups, 5)).coded;
    for (size_t i = 0; i < 50; ++i) {
      const size_t first = random.NextBits() % steps;
      const size_t count = 1 + random.NextBits() % (steps - first);
      ASSERT_NO_THROW(Decode(Damage(random, sound, groups), groups, first * kCodedGroupStep,
                             count * kCodedGroupStep));
    }
  }
}

}  // namespace
}  // namespace deltafin::metal
