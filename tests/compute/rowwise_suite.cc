#include <algorithm>

#include "compute/rig.h"
#include "compute/twins.h"

namespace deltafin {
namespace {

using Layout = Rig::Layout;

constexpr size_t kWidths[] = {32, 96, 160, 7168};
constexpr size_t kWidest = 7168;
constexpr float kEps = 1e-5f;
constexpr Activation kActivations[] = {{Activation::Kind::kSilu}, {Activation::Kind::kSitu, 4, 25}};

// From far below to far above the range of exp, with both signs, zeros and a NaN.
HostRows ExtremeValues() {
  HostRows rows(1, 512);
  float magnitude = 1e-8f;
  for (size_t i = 0; i < 500; i += 2, magnitude *= 1.11f) {
    rows(0, i) = magnitude;
    rows(0, i + 1) = -magnitude;
  }
  const float rest[] = {0, -0.0f, 87, -87, 89, -89, 1e10f, -1e10f, 1e38f, -1e38f, 1e-30f, kNan};
  std::ranges::copy(rest, &rows(0, 500));
  return rows;
}

class RowwiseSuite : public BackendTest {
 protected:
  RandomData random;
  Rig rig{GetParam(), kWidest};
};

TEST_P(RowwiseSuite, CopiesAndZeroesAnyWidthAndAlignment) {
  for (const size_t width : {1, 37, 5000}) {
    const HostRows values = random.Rows(20, width);
    const Rows copy = rig.Poisoned(20, width, Layout::kUnaligned);
    rig->Copy(rig.Put(values), copy);
    EXPECT_TRUE(SameBytes(rig.Get(copy), values));

    rig->Zero(copy.Slice(1, 19));
    EXPECT_TRUE(SameBytes(rig.Get(copy.Slice(0, 1)), values.Slice(0, 1)));
    EXPECT_TRUE(SameBytes(rig.Get(copy.Slice(1, 19)), HostRows(19, width)));
  }
}

TEST_P(RowwiseSuite, TheCallerMayReuseWhatItWroteAtOnce) {
  const HostRows values = random.Rows(64, kWidest);
  const Rows rows = rig.Poisoned(64, kWidest);
  std::vector<float> source = values.values;
  rig->Write(source, rows);
  std::ranges::fill(source, kNan);
  if (const std::shared_ptr<Fence> fence = rig->Submit()) fence->Wait();
  EXPECT_TRUE(SameBytes(rig.Get(rows), values));
}

TEST_P(RowwiseSuite, Adds) {
  for (const size_t width : kWidths) {
    HostRows x = random.Rows(11, width);
    x(3, 5) = kNan;
    const HostRows start = random.Rows(11, width);
    const Rows sum = rig.Put(start);
    rig->Add(rig.Put(x, Layout::kDense), sum);
    EXPECT_TRUE(Matches(rig.Get(sum), twin::Add(x, start)));
  }
}

TEST_P(RowwiseSuite, GatesWithSigmoid) {
  for (const HostRows& gate : {random.Rows(11, kWidest, -9, 9), ExtremeValues()}) {
    HostRows values = random.Rows(gate.count, gate.width);
    values(0, 1) = kNan;
    const Rows x = rig.Put(values);
    rig->GateWithSigmoid(rig.Put(gate, Layout::kDense), x);
    EXPECT_TRUE(Matches(rig.Get(x), twin::GateWithSigmoid(gate, values)));
  }
}

TEST_P(RowwiseSuite, Activates) {
  const std::pair<HostRows, HostRows> cases[] = {
      {random.Rows(11, kWidest, -12, 12), random.Rows(11, kWidest, -60, 60)},
      {random.Rows(3, 32), random.Rows(3, 32)},
      {ExtremeValues(), random.Rows(1, 512)},
      {random.Rows(1, 512), ExtremeValues()}};
  for (const Activation& activation : kActivations) {
    for (const auto& [gate, up] : cases) {
      const Rows result = rig.Put(gate);
      rig->Activate(activation, result, rig.Put(up, Layout::kDense));
      EXPECT_TRUE(Matches(rig.Get(result), twin::Activate(activation, gate, up)));
    }
  }
}

TEST_P(RowwiseSuite, NormalisesApartAndInPlace) {
  for (const size_t width : kWidths) {
    HostRows values = random.Rows(11, width);
    values(2, width - 1) = kNan;
    for (size_t c = 0; c < width; ++c) {
      values(4, c) = 0;
      values(5, c) *= 1e-3f;  // So that eps matters.
    }
    const HostRows weight = random.Rows(1, width);
    const Estimates expected = twin::RmsNorm(values, weight, kEps);
    const Rows x = rig.Put(values, Layout::kDense);
    for (const Rows& out : {rig.Poisoned(11, width), x}) {
      rig->RmsNorm(x, rig.PutDense(weight), kEps, out);
      EXPECT_TRUE(Matches(rig.Get(out), expected));
    }
  }
}

TEST_P(RowwiseSuite, RemovesTheMeanAndAddsABias) {
  for (const size_t width : kWidths) {
    HostRows values = random.Rows(11, width, -1, 3);
    values(3, 5) = kNan;
    for (size_t i = 0; i < width; ++i) values(4, i) *= 1e-3f;  // Here eps counts.
    const HostRows weight = random.Rows(1, width);
    const HostRows bias = random.Rows(1, width);
    const Estimates expected = twin::LayerNorm(values, weight, bias, kEps);
    const Rows x = rig.Put(values);
    for (const Rows out : {rig.Poisoned(11, width, Layout::kDense), x}) {
      rig->LayerNorm(x, rig.PutDense(weight), rig.PutDense(bias), kEps, out);
      EXPECT_TRUE(Matches(rig.Get(out), expected));
    }
  }
}

TEST_P(RowwiseSuite, MixesAnyNumberOfResiduals) {
  struct Case {
    size_t candidates, width;
    float probe_limit;
  };
  // The last case's scores are far beyond the range of exp.
  for (const auto& [count, width, limit] :
       {Case{1, 32, 1}, {2, 96, 0.3f}, {9, kWidest, 0.03f}, {70, 160, 0.2f}, {4, 64, 100}}) {
    std::vector<HostRows> values(count);
    for (HostRows& candidate : values) candidate = random.Rows(5, width);
    values.back()(3, 7) = kNan;
    std::fill_n(&values.back()(1, 0), width, 0.0f);
    std::vector<Rows> candidates(count);
    for (size_t i = 0; i < count; ++i) {
      candidates[i] = rig.Put(values[i], i % 2 == 0 ? Layout::kDense : Layout::kAligned);
    }
    const HostRows probe = random.Rows(1, width, -limit, limit);
    const Rows out = rig.Poisoned(5, width);
    rig->MixResiduals(candidates, rig.PutDense(probe), kEps, out);
    EXPECT_TRUE(Matches(rig.Get(out), twin::MixResiduals(values, probe, kEps))) << count;
  }
}

TEST_P(RowwiseSuite, BytesDoNotDependOnOtherRowsOrThreads) {
  constexpr size_t kCount = 70;
  const HostRows a = random.Rows(kCount, kWidest);
  const HostRows b = random.Rows(kCount, kWidest);
  const HostRows weight = random.Rows(1, kWidest, -0.03f, 0.03f);
  const auto run_chain = [&](Rig& on, size_t first, size_t count) {
    const Rows candidates[] = {on.Put(a.Slice(first, count)), on.Put(b.Slice(first, count))};
    const Rows out = on.Poisoned(count, kWidest);
    on->MixResiduals(candidates, on.PutDense(weight), kEps, out);
    on->RmsNorm(out, on.PutDense(weight), kEps, out);
    on->Add(candidates[0], out);
    on->GateWithSigmoid(candidates[1], out);
    for (const Activation& activation : kActivations) on->Activate(activation, out, candidates[1]);
    return on.Get(out);
  };
  const HostRows whole = run_chain(rig, 0, kCount);
  Rig alone(GetParam(), kWidest, 1);
  ForUnevenPieces(kCount, [&](size_t first, size_t count) {
    EXPECT_TRUE(SameBytes(run_chain(alone, first, count), whole.Slice(first, count)));
  });
}

TEST_P(RowwiseSuite, SquaresThatOverflowGiveZerosAsInTheModelingCode) {
  const Rows x = rig.Put(HostRows(1, 64, 1e20f));
  rig->RmsNorm(x, rig.PutDense(HostRows(1, 64, 1)), 1e-5f, x);
  EXPECT_TRUE(SameBytes(rig.Get(x), HostRows(1, 64)));
}

RUN_ON_EVERY_BACKEND(RowwiseSuite);

}  // namespace
}  // namespace deltafin
