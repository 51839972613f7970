#include "compute/gpu/products.h"

#include <vector>

#include "compute/gpu/product_list.h"

namespace deltafin::gpu {

void MatMul(const Context& context, const WeightView& weights, const HeadSlices& heads, Rows x,
            Rows out) {
  const size_t cols = weights.shape.cols;
  DELTAFIN_ASSERT(x.width == heads.count * cols && x.count == out.count);
  const size_t outputs = out.width / heads.count;
  std::vector<Product> products(heads.count);
  // A dispatch is largest when the inputs and a slab of weights have half of the room each.
  ForEachBatch(
      x.count, BatchTokens(context.scratch_bytes / 2, cols * sizeof(float)),
      [&](size_t first, size_t count) {
        for (size_t head = 0; head < heads.count; ++head) {
          products[head] =
              ProductOf(context, weights, first, count, head * DivideUp(count, kTileTokens));
          products[head].first_row = Narrow(heads.first_row + head * heads.row_step);
          products[head].x_column = Narrow(head * cols);
          products[head].result_column = Narrow(head * outputs);
        }
        MultiplyAll(context, {ArgumentsFor(weights.shape, outputs, context.At(x), context.At(out)),
                              products, heads.count > 1 ? context.Send<Product>(products) : 0});
      });
}

// Packed and int8 weights are first restored to the scratch memory, as many heads as fit.
void AbsorbQueries(const Context& context, const MlaShape& shape, const WeightView& expansion,
                   Rows queries, Rows out) {
  const Encoding encoding = expansion.shape.encoding;
  DELTAFIN_ASSERT(encoding != Encoding::kMxfp4);
  const size_t head_rows = shape.key_dim + shape.value_dim;
  const size_t head_bytes = head_rows * shape.latent_dim * sizeof(uint16_t);
  const size_t most_heads =
      encoding == Encoding::kBf16 ? shape.heads : context.scratch_bytes / head_bytes;
  ForEachBatch(shape.heads, most_heads, [&](size_t first, size_t heads) {
    AbsorbArguments arguments = {
        .queries = context.At(queries.Columns(first * shape.query_dim(), 0)),
        .result = context.At(out.Columns(first * shape.cache_dim(), 0)),
        .weights = encoding == Encoding::kBf16 ? context.At(expansion.values) : context.scratch,
        .tokens = Narrow(queries.count),
        .head_rows = Narrow(head_rows),
        .key_dim = Narrow(shape.key_dim),
        .latent_dim = Narrow(shape.latent_dim),
        .shared_key_dim = Narrow(shape.shared_key_dim)};
    if (encoding != Encoding::kBf16) {
      ProductArguments restore = ArgumentsFor(expansion.shape, heads * head_rows, {}, {});
      restore.only = ProductOf(context, expansion, 0, 0, 0);
      restore.only.first_row = Narrow(first * head_rows);
      restore.reordered = context.scratch;
      Run(context.gpu, ForEncoding(Kernel::kReorderBf16, restore.encoding),
          {1, DivideUp(restore.rows, kStreamedRows)}, restore);
      if (encoding == Encoding::kInt8) {
        arguments.row_scales = restore.only.scales + first * head_rows * sizeof(float);
      }
    }
    Run(context.gpu, Kernel::kAbsorbQueries,
        {DivideUp(queries.count, kTileTokens), DivideUp(shape.latent_dim, kTileOutputs), heads},
        arguments);
  });
}

}  // namespace deltafin::gpu
