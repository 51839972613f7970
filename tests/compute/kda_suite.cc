#include "compute/rig.h"
#include "compute/twins.h"

namespace deltafin {
namespace {

constexpr KdaShape kBounded = {3, 96, 4, -5.0f, 1e-5f};
constexpr KdaShape kUnbounded = {2, 32, 4, std::nullopt, 1e-5f};

// One sequence on a back end.
class Sequence {
 public:
  Sequence(const TestBackend& backend, const KdaShape& shape, const twin::KdaData& data,
           const HostRows& state, size_t threads = 3)
      : rig_(backend, shape.width(), threads),
        shape_(shape),
        weights_{rig_.PutDense(data.conv), rig_.PutDense(data.decay_rate),
                 rig_.PutDense(data.decay_bias), rig_.PutDense(data.norm)},
        inputs_{rig_.Put(data.q), rig_.Put(data.k, Rig::Layout::kDense), rig_.Put(data.v),
                rig_.Put(data.decay), rig_.Put(data.beta, Rig::Layout::kUnaligned)},
        state_(rig_.Put(state)),
        out_(rig_.Poisoned(data.q.count, shape.width())) {}

  void Advance(size_t first, size_t count) {
    KdaInputs piece = inputs_;
    for (Rows* rows : {&piece.q, &piece.k, &piece.v, &piece.decay, &piece.beta}) {
      *rows = rows->Slice(first, count);
    }
    rig_->RunKda(shape_, weights_, piece, state_.data, out_.Slice(first, count));
  }

  HostRows state() const { return rig_.Get(state_); }
  HostRows out() const { return rig_.Get(out_); }

 private:
  Rig rig_;
  KdaShape shape_;
  KdaWeights weights_;
  KdaInputs inputs_;
  Rows state_;
  Rows out_;
};

class KdaSuite : public BackendTest {
 protected:
  twin::KdaData MakeData(const KdaShape& shape, size_t rows) {
    const size_t width = shape.width();
    return {.conv = random.Rows(3 * shape.conv_taps, width, -1, 1),
            .decay_rate = random.Rows(1, shape.heads, 0.5f, 2),
            .decay_bias = random.Rows(1, width, -4, 0),
            .norm = random.Rows(1, shape.head_dim),
            .q = random.Rows(rows, width),
            .k = random.Rows(rows, width),
            .v = random.Rows(rows, width),
            .decay = random.Rows(rows, width),
            .beta = random.Rows(rows, shape.heads)};
  }

  HostRows MakeState(const KdaShape& shape) {
    return random.Rows(1, shape.state_values(), -0.5f, 0.5f);
  }

  void ExpectMatch(const KdaShape& shape, const twin::KdaData& data, const HostRows& start) {
    SCOPED_TRACE(testing::Message() << shape.heads << " heads of " << shape.head_dim << ", "
                                    << shape.conv_taps << " taps, " << data.q.count << " rows");
    Sequence sequence(GetParam(), shape, data, start);
    sequence.Advance(0, data.q.count);
    Estimates state = start;
    EXPECT_TRUE(Matches(sequence.out(), twin::RunKda(shape, data, state)));
    EXPECT_TRUE(Matches(sequence.state(), state));
  }

  RandomData random;
};

TEST_P(KdaSuite, MatchesItsTwin) {
  for (const KdaShape& shape : {kBounded, kUnbounded, KdaShape{1, 160, 1, -5.0f, 1e-5f},
                                KdaShape{2, 256, 2, std::nullopt, 1e-3f}}) {
    for (const size_t rows : {1, 2, 21})
      ExpectMatch(shape, MakeData(shape, rows), MakeState(shape));
  }
}

TEST_P(KdaSuite, MatchesItsTwinOverALongSequenceFromTheEmptyState) {
  ExpectMatch(kUnbounded, MakeData(kUnbounded, 2100), HostRows(1, kUnbounded.state_values()));
}

TEST_P(KdaSuite, MatchesItsTwinAtK3Sizes) {
  const KdaShape shape = {96, 128, 4, -5.0f, 1e-5f};
  ExpectMatch(shape, MakeData(shape, 2), MakeState(shape));
}

TEST_P(KdaSuite, SurvivesExtremeGatesAndVanishingKeys) {
  constexpr float kExtremes[] = {1e30f, -1e30f, 100, -100, 20, -20, 0};
  for (const KdaShape& shape : {kBounded, kUnbounded}) {
    twin::KdaData data = MakeData(shape, 30);
    for (HostRows* gate : {&data.decay, &data.beta}) {
      for (size_t i = 0; i < gate->values.size(); ++i) gate->values[i] = kExtremes[i % 7];
    }
    for (size_t i = 0; i < 10 * shape.width(); ++i) {
      data.k.values[i] *= i < 5 * shape.width() ? 0 : 1e-4f;
      data.q.values[i] *= 1e-4f;
    }
    ExpectMatch(shape, data, HostRows(1, shape.state_values()));
  }
}

TEST_P(KdaSuite, ANanReachesItsHeadOnly) {
  using twin::KdaData;
  for (const KdaShape& shape : {kBounded, kUnbounded}) {
    for (const auto input :
         {&KdaData::q, &KdaData::k, &KdaData::v, &KdaData::decay, &KdaData::beta}) {
      KdaData data = MakeData(shape, 8);
      (data.*input)(2, 1) = kNan;
      ExpectMatch(shape, data, MakeState(shape));
    }
  }
}

TEST_P(KdaSuite, BytesDoNotDependOnPiecesOrThreads) {
  for (const auto& [shape, rows] : {std::pair(kBounded, 170), {kUnbounded, 2100}}) {
    const twin::KdaData data = MakeData(shape, rows);
    const HostRows start = MakeState(shape);
    Sequence whole(GetParam(), shape, data, start, 5);
    whole.Advance(0, rows);
    Sequence pieces(GetParam(), shape, data, start, 1);
    ForUnevenPieces(rows, [&](size_t first, size_t count) { pieces.Advance(first, count); });
    EXPECT_TRUE(SameBytes(pieces.out(), whole.out()));
    EXPECT_TRUE(SameBytes(pieces.state(), whole.state()));
  }
}

RUN_ON_EVERY_BACKEND(KdaSuite);

}  // namespace
}  // namespace deltafin
