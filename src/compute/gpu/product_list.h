#pragma once

// Chooses and queues the kernels that multiply many matrices of one shape.

#include <span>

#include "compute/gpu/context.h"

namespace deltafin::gpu {

// Small enough that three products for each token still fit the staging ring.
inline constexpr size_t kMostBatchTokens = 4096;
static_assert(3 * kMostBatchTokens * sizeof(Product) <= StagingRing::kMostBytes);

// How many tokens to take at once, if each takes `token_bytes` out of `room_bytes`.
size_t BatchTokens(size_t room_bytes, size_t token_bytes);

// `first` is the BF16 one of four kernels.
Kernel ForEncoding(Kernel first, uint encoding);

// Throws kUnsupported if the matrix is too wide.
ProductArguments ArgumentsFor(const MatrixShape& shape, size_t rows, RowsAt x, RowsAt result);

Product ProductOf(const Context& context, const WeightView& weights, size_t first_token,
                  size_t tokens, size_t first_tile);

// Products of one shape, by rising number of tokens. Several must also have been sent to the GPU.
struct ProductList {
  ProductArguments shared;
  std::span<const Product> products;
  Address sent = 0;

  size_t most_tokens() const { return products.back().tokens; }
  size_t token_tiles() const {
    return products.back().first_tile - products.front().first_tile +
           DivideUp(most_tokens(), kTileTokens);
  }

  ProductList Part(size_t first, size_t count) const {
    return {shared, products.subspan(first, count), sent + first * sizeof(Product)};
  }

  // Some rows of its one product.
  ProductArguments Slab(size_t first_row, size_t rows) const {
    ProductArguments arguments = Arguments();
    DELTAFIN_ASSERT(arguments.list == 0 || rows == shared.rows);
    arguments.only.first_row += Narrow(first_row);
    arguments.only.result_column += Narrow(first_row);
    arguments.rows = Narrow(rows);
    return arguments;
  }

  ProductArguments Arguments() const {
    ProductArguments arguments = shared;
    arguments.list = products.size() > 1 ? sent : 0;
    arguments.only = products.front();
    return arguments;
  }
};

// How many of the first products have so few tokens that they need no scratch memory.
size_t CountStreamed(const ProductList& list);

// The scratch memory in which all of the other products go in one dispatch.
size_t TiledScratchBytes(const ProductList& tiled);

void MultiplyAll(const Context& context, const ProductList& list);

}  // namespace deltafin::gpu
