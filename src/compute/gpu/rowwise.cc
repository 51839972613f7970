#include "compute/gpu/rowwise.h"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "compute/arithmetic/reference.h"

namespace deltafin::gpu {
namespace {

constexpr size_t kRingValues = StagingRing::kMostBytes / sizeof(float);

// Cuts `rows` into pieces of at most `most` values, and calls visit(piece, row, column).
template <typename Visit>
void ForEachPiece(Rows rows, size_t most, const Visit& visit) {
  if (rows.width == 0) return;
  ForEachBatch(rows.count, std::max<size_t>(most / rows.width, 1), [&](size_t row, size_t count) {
    ForEachBatch(rows.width, most, [&](size_t column, size_t width) {
      visit(rows.Slice(row, count).Columns(column, width), row, column);
    });
  });
}

void CopyPiece(const Context& context, Rows shape, RowsAt from, RowsAt to) {
  RunMap(context.gpu, {from, to, Narrow(shape.count), Narrow(shape.width), kMapCopy});
}

uint KindOf(const MapOp& op) {
  switch (op.kind) {
    case MapOp::Kind::kCopy:
      return kMapCopy;
    case MapOp::Kind::kZero:
      return kMapZero;
    case MapOp::Kind::kRoundToBf16:
      return kMapRoundToBf16;
    case MapOp::Kind::kAdd:
      return kMapAdd;
    case MapOp::Kind::kSigmoid:
      return kMapSigmoid;
    case MapOp::Kind::kGate:
      return kMapGate;
    case MapOp::Kind::kActivate:
      return op.activation.kind == Activation::Kind::kSilu ? kMapSilu : kMapSitu;
    case MapOp::Kind::kGelu:
      break;
  }
  return op.gelu == Gelu::kExact ? kMapExactGelu : kMapTanhGelu;
}

}  // namespace

MapArguments ArgumentsOf(const MapOp& op) {
  return {.kind = KindOf(op), .gate_cap = op.activation.gate_cap, .up_cap = op.activation.up_cap};
}

void Write(const Context& context, std::span<const float> from, Rows to) {
  DELTAFIN_ASSERT(from.size() == to.count * to.width);
  ForEachPiece(to, kRingValues, [&](Rows piece, size_t row, size_t column) {
    const size_t count = piece.count * piece.width;
    const StagingRing::Borrowed staged = context.ring.Borrow(count);
    std::ranges::copy(from.subspan(row * to.width + column, count), staged.values);
    CopyPiece(context, piece, {staged.address, piece.width * sizeof(float)}, context.At(piece));
  });
}

// The host copies each piece out of the ring while the GPU copies the next into it.
void Read(const Context& context, Rows from, std::span<float> to) {
  DELTAFIN_ASSERT(to.size() == from.count * from.width);
  std::function<void()> collect_last = [] {};
  ForEachPiece(from, kRingValues, [&](Rows piece, size_t row, size_t column) {
    const size_t count = piece.count * piece.width;
    const StagingRing::Borrowed staged = context.ring.Borrow(count);
    CopyPiece(context, piece, context.At(piece), {staged.address, piece.width * sizeof(float)});
    const auto collect = [=, copied = context.gpu.Submit(),
                          place = &to[row * from.width + column]] {
      copied->Wait();
      std::copy_n(staged.values, count, place);
    };
    std::exchange(collect_last, collect)();
  });
  collect_last();
}

void Map(const Context& context, const MapOp& op, Rows in, Rows out) {
  const size_t inputs_each = op.kind == MapOp::Kind::kRoundToBf16 ? 2 : 1;
  MapArguments arguments = ArgumentsOf(op);
  ForEachPiece(out, kMostThreads * kMapValuesPerThread, [&](Rows piece, size_t row, size_t column) {
    arguments.x = context.At(in.Slice(row, piece.count).Columns(inputs_each * column, 0));
    arguments.result = context.At(piece);
    arguments.tokens = Narrow(piece.count);
    arguments.width = Narrow(piece.width);
    RunMap(context.gpu, arguments);
  });
}

void Normalize(const Context& context, NormalizeArguments arguments) {
  constexpr size_t kWidestForFewLanes = 512;
  arguments.lanes = arguments.width <= kWidestForFewLanes ? 16 : kThreads;
  const size_t threads_each = size_t{arguments.vectors} * arguments.lanes;
  ForEachBatch(arguments.tokens, kMostThreads / threads_each, [&](size_t /*first*/, size_t count) {
    arguments.tokens = Narrow(count);
    Run(context.gpu, Kernel::kNormalize, {GroupsFor(count * threads_each)}, arguments);
    arguments.x.start += count * arguments.x.stride_bytes;
    arguments.result.start += count * arguments.result.stride_bytes;
  });
}

void LayerNorm(const Context& context, Rows x, const float* weight, const float* bias, float eps,
               Rows out) {
  DELTAFIN_ASSERT(3 * x.width / kWidthStep <= kMostLoopRounds);
  ForEachBatch(x.count, kMostThreads / kDotChains, [&](size_t first, size_t count) {
    Run(context.gpu, Kernel::kLayerNorm, {GroupsFor(count * kDotChains)},
        LayerNormArguments{context.At(x.Slice(first, count)), context.At(out.Slice(first, count)),
                           context.At(weight), context.At(bias), Narrow(count), Narrow(x.width),
                           eps});
  });
}

void ApplyRope(const Context& context, Rows cos_sin, size_t head_dim, Rows x) {
  const size_t heads = x.width / head_dim;
  const size_t pairs = cos_sin.width / 2;
  ForEachBatch(x.count, kMostThreads / (heads * pairs), [&](size_t first, size_t count) {
    Run(context.gpu, Kernel::kRope, {GroupsFor(count * heads * pairs)},
        RopeArguments{context.At(cos_sin.Slice(first, count)), context.At(x.Slice(first, count)),
                      Narrow(count), Narrow(heads), Narrow(head_dim), Narrow(pairs)});
  });
}

void MixResiduals(const Context& context, std::span<const Rows> candidates, const float* probe,
                  float eps, Rows out) {
  std::vector<RowsAt> places;
  places.reserve(candidates.size());
  for (const Rows& candidate : candidates) places.push_back(context.At(candidate));
  ResidualArguments arguments = {.candidates = context.Send<RowsAt>(places),
                                 .probe = context.At(probe),
                                 .scores = context.scratch,
                                 .result = context.At(out),
                                 .count = Narrow(candidates.size()),
                                 .width = Narrow(out.width),
                                 .eps = eps};
  const size_t quads = out.width / 4;
  const size_t batch = std::min({kMostThreads / quads, kMostGroups,
                                 context.scratch_bytes / (candidates.size() * sizeof(float)) - 1});
  ForEachBatch(out.count, batch, [&](size_t first, size_t count) {
    arguments.first_token = Narrow(first);
    arguments.tokens = Narrow(count);
    Run(context.gpu, Kernel::kScoreResiduals, {count, candidates.size()}, arguments);
    Run(context.gpu, Kernel::kMixResiduals, {GroupsFor(count * quads)}, arguments);
  });
}

void SumExperts(const Context& context, Rows outputs, std::span<const float> weights, Rows out) {
  const size_t top_k = weights.size() / out.count;
  const size_t quads = out.width / 4;
  const size_t batch = std::min(kRingValues / top_k, kMostThreads / quads);
  ForEachBatch(out.count, batch, [&](size_t first, size_t count) {
    Run(context.gpu, Kernel::kSumExperts, {GroupsFor(count * quads)},
        SumExpertsArguments{context.At(outputs.Slice(first * top_k, count * top_k)),
                            context.At(out.Slice(first, count)),
                            context.Send(weights.subspan(first * top_k, count * top_k)),
                            Narrow(count), Narrow(out.width), Narrow(top_k)});
  });
}

}  // namespace deltafin::gpu
