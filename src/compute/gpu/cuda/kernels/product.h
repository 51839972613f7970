#pragma once

// Products of weights with activations, on tensor cores. See docs/internals/kernels.md.

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "tensor/layer_shapes.h"
#include "tensor/views.h"

namespace deltafin::cuda {

inline constexpr size_t kGroupColumns = 32;

// An activation is split into this many BF16 terms, whose sum is exactly its value. A token's terms
// are laid out as [group, term, place], smallest term first.
inline constexpr size_t kTerms = 3;
constexpr size_t TermBytes(size_t width) { return width * kTerms * sizeof(uint16_t); }

// The Split functions write dense rows of terms, in the order that weights of `encoding` need.
void SplitRows(cudaStream_t stream, Encoding encoding, Rows x, std::byte* terms);
// Token i is row choices[i] / top_k.
void SplitChosenRows(cudaStream_t stream, Encoding encoding, Rows x, const uint32_t* choices,
                     size_t count, size_t top_k, std::byte* terms);
void SplitActivated(cudaStream_t stream, Encoding encoding, const Activation& activation, Rows gate,
                    Rows up, std::byte* terms);

// Consecutive rows of a matrix, and the tokens that they multiply.
struct Product {
  const std::byte* values = nullptr;
  const std::byte* scales = nullptr;
  const std::byte* terms = nullptr;
  float* out = nullptr;
  const uint32_t* out_rows = nullptr;  // Each token's output row. If null, its own index.
  size_t tokens = 0;
  size_t first_row = 0;  // A multiple of kWidthStep.
};

// Products of one shape, which run in one launch.
struct ProductSet {
  MatrixShape shape;
  size_t rows = shape.rows;  // The weight rows that each product uses.
  size_t terms_stride_bytes = 0;
  size_t out_stride = 0;
  size_t most_tokens = 0;
  size_t count = 1;
  const Product* list = nullptr;  // In device memory. If null, there is just `only`.
  Product only;
};

// The numbers of tokens that a block can take at once. A set runs fastest when all of its products
// need the same one.
inline constexpr std::array<size_t, 4> kTokenTiles = {1, 8, 32, 64};

void Multiply(cudaStream_t stream, const ProductSet& set);

}  // namespace deltafin::cuda
