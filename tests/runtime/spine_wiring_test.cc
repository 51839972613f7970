#include "model/test_model.h"
#include "support/files.h"
#include "support/wired_memory.h"

namespace deltafin {
namespace {

TEST(SpineWiring, TheSpineAndNothingElseIsWiredWhileItIsKept) {
  const size_t before = WiredBytes();
  auto model = LoadTestModel(TestBackends()[0], GoldenPath("tiny-k3"));
  const bool is_seen = CanSeeWiring(4 * kMiB);
  RunInPieces(*model, RandomTokens(2, 1), 1);
  const size_t spine_bytes = model->weights().spine().HeldBytes(0);
  ASSERT_LT(spine_bytes, 4 * kMiB);
  EXPECT_EQ(WiredBytes() - before, is_seen ? spine_bytes : 0);
  model.reset();
  EXPECT_EQ(WiredBytes(), before);
}

}  // namespace
}  // namespace deltafin
