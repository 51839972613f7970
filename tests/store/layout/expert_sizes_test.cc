#include "store/layout/expert_sizes.h"

#include <gtest/gtest.h>

#include "store/layout/item_reads.h"

namespace deltafin::store {
namespace {

constexpr size_t kBlock = io::kBlockBytes;

class ExpertSizesTest : public testing::Test {
 protected:
  void Add(size_t count, size_t coded_bytes, Item::State state = Item::State::kVerified,
           size_t group = 0) {
    for (size_t i = 0; i < count; ++i)
      sizes.Add(group, {.form = Item::Form::kCoded, .coded_bytes = coded_bytes, .state = state});
  }
  void AddPlain() {
    sizes.Add(0, {.form = Item::Form::kPackedScales, .state = Item::State::kVerified});
  }
  size_t UsualBytes() const { return sizes.Usual().layout.bytes; }

  WeightLayout plain = {{{.scales = 1600 * kBlock}}, 1700 * kBlock};
  size_t plain_room = RoomForExpert(plain);
  ExpertSizes sizes{plain};
};

TEST_F(ExpertSizesTest, OneInTwoHundredMayBeLargerThanUsual) {
  Add(2, 1500 * kBlock);
  Add(397, 1400 * kBlock - 4);
  Add(1, 1300 * kBlock);
  EXPECT_EQ(sizes.Usual().layout.coded_bytes, 1400 * kBlock - 4);
  EXPECT_EQ(UsualBytes(), 1400 * kBlock);
  EXPECT_EQ(sizes.LargestBytes(), 1500 * kBlock);
  AddPlain();
  EXPECT_EQ(UsualBytes(), 1500 * kBlock);
  EXPECT_EQ(sizes.LargestBytes(), plain_room);
  AddPlain();
  AddPlain();
  EXPECT_EQ(UsualBytes(), plain_room);
  EXPECT_EQ(sizes.Usual().layout.coded_bytes, 0);
}

TEST_F(ExpertSizesTest, AbsentExpertsAreJudgedOnlyByEnoughOthersOfEveryLayer) {
  EXPECT_EQ(UsualBytes(), plain_room);
  Add(1000, 0, Item::State::kAbsent);
  Add(199, 1400 * kBlock);
  EXPECT_EQ(UsualBytes(), plain_room);
  Add(1, 1400 * kBlock);
  EXPECT_EQ(UsualBytes(), 1407 * kBlock);
  EXPECT_EQ(sizes.LargestBytes(), plain_room);
  Add(1000, 0, Item::State::kAbsent, 1);
  EXPECT_EQ(UsualBytes(), plain_room);
  Add(1, 1400 * kBlock, Item::State::kAbsent, 1);  // It was evicted.
  EXPECT_EQ(UsualBytes(), 1407 * kBlock);
}

}  // namespace
}  // namespace deltafin::store
