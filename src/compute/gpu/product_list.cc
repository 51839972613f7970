#include "compute/gpu/product_list.h"

#include <algorithm>

#include "base/fail.h"

namespace deltafin::gpu {
namespace {

static_assert(kBf16 == static_cast<uint>(Encoding::kBf16) &&
              kMxfp4 == static_cast<uint>(Encoding::kMxfp4) &&
              kPacked == static_cast<uint>(Encoding::kPacked) &&
              kInt8 == static_cast<uint>(Encoding::kInt8));
static_assert(sizeof(Product) == 10 * sizeof(uint), "product.glsl reads a list word by word");

// With more tokens, reordering the weights once costs less than restoring them for every few.
constexpr size_t kMostStreamedTokens = 4 * kFewTokens;
// A tiled product fetches two steps beyond its last.
constexpr size_t kOverreadBytes = 8 * kKiB;

size_t InputBytes(const ProductList& list) {
  return list.token_tiles() * kTileTokens * list.shared.groups * kWidthStep * sizeof(float);
}

size_t WeightTileBytes(const ProductList& list) {
  return size_t{kTileOutputs} * list.shared.groups * kWidthStep * sizeof(uint16_t);
}

size_t CountUpTo(const ProductList& list, size_t tokens) {
  return std::ranges::upper_bound(list.products, tokens, {}, &Product::tokens) -
         list.products.begin();
}

void MultiplyStreamed(const Context& context, const ProductList& list) {
  const Kernel kernel = list.most_tokens() == 1 ? Kernel::kOneTokenBf16 : Kernel::kFewTokensBf16;
  ForEachBatch(list.shared.rows, kMostGroups * kStreamedRows, [&](size_t first, size_t rows) {
    Run(context.gpu, ForEncoding(kernel, list.shared.encoding),
        {DivideUp(list.most_tokens(), kFewTokens), DivideUp(rows, kStreamedRows),
         list.products.size()},
        list.Slab(first, rows));
  });
}

// Reorders the list's inputs, and then its weights in slabs of `slab_rows`, and multiplies them.
void MultiplyTogether(const Context& context, ProductList list, size_t input_bytes,
                      size_t slab_rows) {
  const size_t token_tiles = DivideUp(list.most_tokens(), kTileTokens);
  const size_t count = list.products.size();
  list.shared.reordered = context.scratch;
  list.shared.weights_offset = Narrow(input_bytes);
  Run(context.gpu, Kernel::kReorderInputs, {list.shared.groups, token_tiles, count},
      list.Arguments());
  ForEachBatch(list.shared.rows, slab_rows, [&](size_t first_row, size_t rows) {
    const ProductArguments slab = list.Slab(first_row, rows);
    Run(context.gpu, ForEncoding(Kernel::kReorderBf16, slab.encoding),
        {1, DivideUp(rows, kStreamedRows), count}, slab);
    Run(context.gpu, Kernel::kTiledProduct, {token_tiles, DivideUp(rows, kTileOutputs), count},
        slab);
  });
}

// As many products go together as fit the scratch memory, since every dispatch ends with the GPU
// partly idle. One that does not fit goes in slabs of rows. It is streamed if not even those fit,
// or if it is too wide for a round of the loop a column.
void MultiplyTiled(const Context& context, ProductList left) {
  const size_t cols = left.shared.groups * kWidthStep;
  const size_t tile_bytes = WeightTileBytes(left);
  const size_t row_tiles = DivideUp(left.shared.rows, kTileOutputs);
  const size_t room = context.scratch_bytes - kOverreadBytes;
  // Those with the most tokens come first, so that a last few are the quickest.
  while (!left.products.empty()) {
    const auto last = [&](size_t count) { return left.Part(left.products.size() - count, count); };
    if (InputBytes(last(1)) + tile_bytes > room || cols > kMostLoopRounds)
      return MultiplyStreamed(context, left);
    size_t most = 1;
    while (most < left.products.size() &&
           TiledScratchBytes(last(most + 1)) <= context.scratch_bytes) {
      ++most;
    }
    const ProductList list = last(EvenShare(left.products.size(), most));
    const size_t most_tiles = std::min((room - InputBytes(list)) / tile_bytes,
                                       kMostGroups * kStreamedRows / kTileOutputs);
    MultiplyTogether(context, list, InputBytes(list),
                     EvenShare(row_tiles, most_tiles) * kTileOutputs);
    left = left.Part(0, left.products.size() - list.products.size());
  }
}

}  // namespace

size_t BatchTokens(size_t room_bytes, size_t token_bytes) {
  const size_t tokens = std::min(room_bytes / token_bytes, kMostBatchTokens);
  return tokens > kTileTokens ? RoundDown(tokens, kTileTokens) : std::max<size_t>(tokens, 1);
}

Kernel ForEncoding(Kernel first, uint encoding) {
  return static_cast<Kernel>(static_cast<uint>(first) + encoding);
}

ProductArguments ArgumentsFor(const MatrixShape& shape, size_t rows, RowsAt x, RowsAt result) {
  // A streamed product takes up to eight rounds of its loops for a group.
  constexpr size_t kMostCols = kMostLoopRounds / 8 * kWidthStep;
  if (shape.cols > kMostCols) {
    Fail(ErrorKind::kUnsupported,
         "a GPU takes matrices of up to {} columns, not {}; use --device cpu", kMostCols,
         shape.cols);
  }
  return {.x = x,
          .result = result,
          .encoding = static_cast<uint>(shape.encoding),
          .matrix_rows = Narrow(shape.rows),
          .groups = Narrow(shape.cols / kWidthStep),
          .rows = Narrow(rows)};
}

Product ProductOf(const Context& context, const WeightView& weights, size_t first_token,
                  size_t tokens, size_t first_tile) {
  const bool has_scales = weights.shape.encoding != Encoding::kBf16;
  return {.values = context.At(weights.values),
          .scales = has_scales ? context.At(weights.scales) : 0,
          .first_token = Narrow(first_token),
          .tokens = Narrow(tokens),
          .first_tile = Narrow(first_tile)};
}

size_t CountStreamed(const ProductList& list) { return CountUpTo(list, kMostStreamedTokens); }

size_t TiledScratchBytes(const ProductList& tiled) {
  const size_t weight_tiles = tiled.products.size() * DivideUp(tiled.shared.rows, kTileOutputs);
  return InputBytes(tiled) + weight_tiles * WeightTileBytes(tiled) + kOverreadBytes;
}

void MultiplyAll(const Context& context, const ProductList& list) {
  const size_t single = CountUpTo(list, 1);
  const size_t streamed = CountStreamed(list);
  const size_t all = list.products.size();
  if (single > 0) MultiplyStreamed(context, list.Part(0, single));
  if (streamed > single) MultiplyStreamed(context, list.Part(single, streamed - single));
  if (all > streamed) MultiplyTiled(context, list.Part(streamed, all - streamed));
}

}  // namespace deltafin::gpu
