#pragma once

// Converts BF16 matrices to the smaller encodings of docs/packing.md. Buffers may have any
// alignment, have exactly the sizes that the shape gives, and do not overlap. Every byte of an
// output is written, and depends on the input alone. Any thread may call.

#include <cstddef>
#include <span>

#include "base/matrix.h"

namespace deltafin {

// With room for exactly the escapes that `bf16` has. It can be larger than BF16.
MatrixShape PackedShape(std::span<const std::byte> bf16, size_t rows, size_t cols);

// For weights not yet seen: with room for about ten times the escapes of Gaussian rows.
MatrixShape TypicalPackedShape(size_t rows, size_t cols);

// False, leaving the outputs undefined, if the shape has too little room for the escapes.
[[nodiscard]] bool Pack(std::span<const std::byte> bf16, const MatrixShape& shape,
                        std::span<std::byte> values, std::span<std::byte> scales);

// Throws kCorrupt if the side data points outside the matrix.
void Unpack(const MatrixShape& shape, std::span<const std::byte> values,
            std::span<const std::byte> scales, std::span<std::byte> bf16);

// `shape` is a kInt8 one. A row that holds an infinity or a NaN gets a NaN for its scale.
void RoundToInt8(std::span<const std::byte> bf16, const MatrixShape& shape,
                 std::span<std::byte> values, std::span<std::byte> scales);

}  // namespace deltafin
