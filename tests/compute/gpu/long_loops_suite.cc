// Work that would keep one thread in its loops for longer than lavapipe allows.

#include "compute/gpu/card.h"
#include "compute/rig.h"
#include "support/errors.h"

namespace deltafin {
namespace {

// Wide enough for the scratch memory to set no limit of its own.
constexpr size_t kWidestRow = 16384;

void ExpectTheCpusBytes(const std::function<HostRows(Rig&, RandomData&)>& run) {
  const auto run_on = [&](const TestBackend& backend) {
    Rig rig(backend, kWidestRow);
    RandomData random;
    return run(rig, random);
  };
  EXPECT_TRUE(SameBytes(run_on(TestCard()), run_on(CpuTestBackend())));
}

TEST(GpuLongLoops, KdaOverManyTokens) {
  constexpr size_t kTokens = 22'000;
  constexpr KdaShape kShape = {1, 32, 1, -5.0F, 1e-5F};
  ExpectTheCpusBytes([&](Rig& rig, RandomData& random) {
    const float* weights = rig.PutDense(random.Rows(3, kShape.width(), 0.5F, 1));
    const Rows x = rig.Put(random.Rows(kTokens, kShape.width()));
    const Rows state = rig.Put(HostRows(1, kShape.state_values()));
    const Rows out = rig.Poisoned(kTokens, kShape.width());
    rig->RunKda(kShape, {weights, weights, weights, weights}, {x, x, x, x, x.Columns(0, 1)},
                state.data, out);
    return rig.Get(out);
  });
}

HostRows MultiplyByWideRows(Rig& rig, RandomData& random, size_t cols) {
  const WeightView weights = rig.Put(random.Matrix({Encoding::kBf16, 2, cols}));
  const Rows out = rig.Poisoned(33, 2);
  rig->MatMul(weights, rig.Put(random.Rows(out.count, cols)), out);
  return rig.Get(out);
}

TEST(GpuLongLoops, AVeryWideProduct) {
  ExpectTheCpusBytes(
      [](Rig& rig, RandomData& random) { return MultiplyByWideRows(rig, random, 67'648); });
}

TEST(GpuLongLoops, AWiderOneIsRefused) {
  Rig rig(TestCard(), kWidestRow);
  RandomData random;
  EXPECT_TRUE(FailsWith(ErrorKind::kUnsupported, {"163840 columns", "--device cpu"},
                        [&] { MultiplyByWideRows(rig, random, 163'872); }));
}

}  // namespace
}  // namespace deltafin
