#include "compute/rig.h"
#include "compute/twins.h"

namespace deltafin {
namespace {

class VisionSuite : public BackendTest {
 protected:
  RandomData random;
  Rig rig{GetParam(), 256};
};

TEST_P(VisionSuite, AppliesBothGelus) {
  HostRows values = random.Rows(11, 160, -12, 12);
  values(3, 5) = kNan;
  for (const Gelu kind : {Gelu::kExact, Gelu::kTanh}) {
    const Rows x = rig.Put(values);
    rig->ApplyGelu(kind, x);
    EXPECT_TRUE(Matches(rig.Get(x), twin::ApplyGelu(kind, values)));
  }
}

TEST_P(VisionSuite, RotatesTheEndOfEachHead) {
  for (const size_t turned : {64, 96}) {
    const HostRows cos_sin = random.Rows(5, turned);
    const HostRows values = random.Rows(5, 7 * 96);
    const Rows x = rig.Put(values);
    rig->ApplyRope(rig.Put(cos_sin), 96, x);
    EXPECT_TRUE(Matches(rig.Get(x), twin::ApplyRope(cos_sin, 96, values)));
  }
}

TEST_P(VisionSuite, AttendsToAllKeysWithTheSameBitsInAnyBatch) {
  for (const auto& [head_dim, count] : {std::pair<size_t, size_t>(32, 4), {96, 64}, {128, 531}}) {
    const size_t dim = head_dim;
    HostRows queries = random.Rows(70, 2 * dim, -4, 4);
    queries(9, dim) = kNan;
    const HostRows keys = random.Rows(count, 2 * dim);
    const HostRows values = random.Rows(count, 2 * dim);
    const Rows all_queries = rig.Put(queries);
    const Rows all_keys = rig.Put(keys);
    const Rows all_values = rig.Put(values, Rig::Layout::kDense);
    const Rows whole = rig.Poisoned(70, 2 * dim);
    rig->AttendToAll(dim, all_queries, all_keys, all_values, whole);
    EXPECT_TRUE(Matches(rig.Get(whole), twin::AttendToAll(dim, queries, keys, values)));

    const Rows pieces = rig.Poisoned(70, 2 * dim);
    ForUnevenPieces(70, [&](size_t first, size_t size) {
      rig->AttendToAll(dim, all_queries.Slice(first, size), all_keys, all_values,
                       pieces.Slice(first, size));
    });
    EXPECT_TRUE(SameBytes(rig.Get(pieces).Slice(10, 60), rig.Get(whole).Slice(10, 60)));
  }
}

RUN_ON_EVERY_BACKEND(VisionSuite);

}  // namespace
}  // namespace deltafin
