#include <algorithm>

#include "compute/rig.h"
#include "compute/routing.h"
#include "compute/twins.h"

namespace deltafin {
namespace {

constexpr Activation kSitu = {Activation::Kind::kSitu, 4, 25};
constexpr Activation kSilu = {Activation::Kind::kSilu};

struct Routed {
  std::vector<uint32_t> experts;
  HostRows weights;
};

Routed Route(Rig& rig, const RouterShape& shape, const HostRows& logits, const HostRows& bias) {
  Routes routes =
      Route(rig.backend(), shape, rig.Put(logits, Rig::Layout::kUnaligned), bias.values);
  Routed routed = {std::move(routes.experts), HostRows(logits.count, shape.top_k)};
  routed.weights.values = std::move(routes.weights);
  return routed;
}

struct Layer {
  Activation activation;
  std::vector<twin::Expert> experts;
  std::vector<uint32_t> routes;
  HostRows x;
};

// A layer on a back end, with one job for each expert that was chosen.
class PlacedLayer {
 public:
  PlacedLayer(const TestBackend& backend, const Layer& layer, size_t threads = 3)
      : rig_(backend, std::max(layer.x.width, layer.experts[0].gate.shape.rows), threads),
        activation_(layer.activation),
        choices_(layer.experts.size()),
        x_(rig_.Put(layer.x)),
        out_(rig_.Poisoned(layer.routes.size(), layer.x.width)) {
    for (uint32_t c = 0; c < layer.routes.size(); ++c) choices_[layer.routes[c]].push_back(c);
    for (size_t e = 0; e < choices_.size(); ++e) {
      if (choices_[e].empty()) continue;
      const twin::Expert& expert = layer.experts[e];
      jobs_.push_back(
          {rig_.Put(expert.gate), rig_.Put(expert.up), rig_.Put(expert.down), choices_[e]});
    }
  }

  std::span<const ExpertJob> jobs() const { return jobs_; }
  void Run(std::span<const ExpertJob> jobs) {
    rig_->RunExperts(activation_, jobs, out_.count / x_.count, x_, out_);
  }
  HostRows out() const { return rig_.Get(out_); }

 private:
  Rig rig_;
  Activation activation_;
  std::vector<std::vector<uint32_t>> choices_;
  Rows x_;
  Rows out_;
  std::vector<ExpertJob> jobs_;
};

class ExpertsSuite : public BackendTest {
 protected:
  void ExpectRouteToMatch(const RouterShape& shape, const HostRows& logits, const HostRows& bias) {
    Rig rig(GetParam(), shape.experts);
    const Routed routed = Route(rig, shape, logits, bias);
    const twin::Routes expected = twin::Route(shape, logits, bias);
    EXPECT_EQ(routed.experts, expected.experts);
    EXPECT_TRUE(Matches(routed.weights, expected.weights));
  }

  // Expert 0 is in every row's choice, and the others are ever less popular.
  Layer MakeLayer(const MatrixShape& gate, size_t experts, size_t rows, size_t top_k) {
    Layer layer = {gate.encoding == Encoding::kMxfp4 ? kSitu : kSilu,
                   std::vector<twin::Expert>(experts),
                   {},
                   random.Rows(rows, gate.cols)};
    HostRows popularity(1, experts);
    for (size_t e = 0; e < experts; ++e) {
      layer.experts[e] = {random.Matrix(gate), random.Matrix(gate),
                          random.Matrix({gate.encoding, gate.cols, gate.rows})};
      popularity(0, e) = 2.0f / (e + 1);
    }
    layer.routes = twin::Route({experts, top_k}, random.Rows(rows, experts), popularity).experts;
    return layer;
  }

  void ExpectLayerToMatch(const Layer& layer) {
    PlacedLayer placed(GetParam(), layer);
    placed.Run(placed.jobs());
    EXPECT_TRUE(Matches(placed.out(),
                        twin::RunExperts(layer.activation, layer.experts, layer.routes, layer.x)))
        << layer.x.count << " rows of " << layer.x.width;
  }

  RandomData random;
};

TEST_P(ExpertsSuite, RoutesLikeItsTwin) {
  for (const RouterShape& shape : {RouterShape{896, 16, true, 1},
                                   {256, 8, true, 2.446f},
                                   {13, 13, false, 2},
                                   {37, 1, false, 1},
                                   {1, 1, true, 1}}) {
    ExpectRouteToMatch(shape, random.Rows(40, shape.experts),
                       random.Rows(1, shape.experts, -0.3f, 0.3f));
  }
}

TEST_P(ExpertsSuite, RoutesTiesToTheLowerNumberAndNanFirst) {
  HostRows logits(4, 70, 0.5f);
  logits(1, 69) = logits(1, 33) = 1;
  logits(2, 50) = logits(2, 40) = kNan;
  std::fill_n(&logits(3, 0), 70, kNan);
  const HostRows bias(1, 70);
  Rig rig(GetParam(), 70);
  EXPECT_EQ(Route(rig, {70, 3}, logits, bias).experts,
            (std::vector<uint32_t>{0, 1, 2, 33, 69, 0, 40, 50, 0, 0, 1, 2}));
  for (const bool renormalize : {false, true})
    ExpectRouteToMatch({70, 3, renormalize}, logits, bias);
}

TEST_P(ExpertsSuite, RoutesSaturatedScoresByTheirBias) {
  HostRows logits(2, 20, 1e30f);
  std::fill_n(&logits(1, 0), 20, -1e30f);
  ExpectRouteToMatch({20, 4, true}, logits, random.Rows(1, 20));
}

TEST_P(ExpertsSuite, RoutesDoNotDependOnOtherRowsOrThreads) {
  const RouterShape shape = {896, 16, true, 1};
  const HostRows logits = random.Rows(2100, shape.experts);
  const HostRows bias = random.Rows(1, shape.experts, -0.1f, 0.1f);
  Rig rig(GetParam(), shape.experts);
  const Routed whole = Route(rig, shape, logits, bias);
  Rig alone(GetParam(), shape.experts, 1);
  ForUnevenPieces(logits.count, [&](size_t first, size_t count) {
    const Routed piece = Route(alone, shape, logits.Slice(first, count), bias);
    EXPECT_TRUE(std::ranges::equal(
        piece.experts, std::span(whole.experts).subspan(first * shape.top_k, count * shape.top_k)));
    EXPECT_TRUE(SameBytes(piece.weights, whole.weights.Slice(first, count)));
  });
}

TEST_P(ExpertsSuite, RunsExpertsLikeItsTwin) {
  for (const Encoding encoding : {Encoding::kMxfp4, Encoding::kBf16}) {
    ExpectLayerToMatch(MakeLayer({encoding, 32, 32}, 1, 1, 1));
    ExpectLayerToMatch(MakeLayer({encoding, 160, 96}, 20, 1, 16));
    ExpectLayerToMatch(MakeLayer({encoding, 96, 1056}, 7, 19, 3));
    ExpectLayerToMatch(MakeLayer({encoding, 32, 64}, 300, 1100, 4));
  }
}

TEST_P(ExpertsSuite, RunsAnExpertOfK3Size) {
  ExpectLayerToMatch(MakeLayer({Encoding::kMxfp4, 3072, 3584}, 1, 1, 1));
}

TEST_P(ExpertsSuite, ANanReachesOnlyTheChoicesThatUseIt) {
  Layer layer = MakeLayer({Encoding::kMxfp4, 64, 96}, 6, 12, 3);
  layer.x(5, 9) = kNan;
  layer.experts[2].up.scales[4] = std::byte{255};
  ExpectLayerToMatch(layer);
}

TEST_P(ExpertsSuite, WritesOnlyTheRowsOfItsChoices) {
  const Layer layer = MakeLayer({Encoding::kMxfp4, 64, 96}, 6, 12, 3);
  PlacedLayer placed(GetParam(), layer);
  placed.Run(placed.jobs().first(1));
  const HostRows out = placed.out();
  for (size_t choice = 0; choice < out.count; ++choice) {
    EXPECT_EQ(std::ranges::count_if(out.Slice(choice, 1).values, IsPoison),
              layer.routes[choice] == 0 ? 0 : 96);
  }
}

TEST_P(ExpertsSuite, BytesDoNotDependOnGroupingOrThreads) {
  for (const Encoding encoding : {Encoding::kMxfp4, Encoding::kBf16}) {
    const Layer layer = MakeLayer({encoding, 160, 832}, 12, 300, 3);
    PlacedLayer whole(GetParam(), layer, 5);
    whole.Run(whole.jobs());

    PlacedLayer pieces(GetParam(), layer, 1);
    for (size_t i = pieces.jobs().size(); i-- > 0;) {
      const ExpertJob& job = pieces.jobs()[i];
      ForUnevenPieces(job.choices.size(), [&](size_t first, size_t count) {
        const ExpertJob piece = {job.gate, job.up, job.down, job.choices.subspan(first, count)};
        pieces.Run({&piece, 1});
      });
    }
    EXPECT_TRUE(SameBytes(pieces.out(), whole.out()));
  }
}

TEST_P(ExpertsSuite, SumsLikeItsTwinWhateverTheOtherRows) {
  struct Case {
    size_t rows, top_k, width;
  };
  for (const Case& test : {Case{2, 1, 32}, {2100, 3, 96}, {9, 16, 3584}}) {
    Rig rig(GetParam(), test.width);
    HostRows values = random.Rows(test.rows * test.top_k, test.width);
    values(test.top_k, 4) = kNan;
    const HostRows weights = random.Rows(test.rows, test.top_k);
    const Rows outputs = rig.Put(values);
    const Rows whole = rig.Poisoned(test.rows, test.width);
    rig->SumExperts(outputs, weights.values, whole);
    EXPECT_TRUE(Matches(rig.Get(whole), twin::SumExperts(values, weights)));

    const Rows pieces = rig.Poisoned(test.rows, test.width);
    ForUnevenPieces(test.rows, [&](size_t first, size_t count) {
      rig->SumExperts(outputs.Slice(first * test.top_k, count * test.top_k),
                      weights.Slice(first, count).values, pieces.Slice(first, count));
    });
    EXPECT_TRUE(SameBytes(rig.Get(pieces), rig.Get(whole)));
  }
}

RUN_ON_EVERY_BACKEND(ExpertsSuite);

}  // namespace
}  // namespace deltafin
