#pragma once

// Converts BF16 matrices to the smaller encodings of docs/internals/formats.md. Buffers may have
// any alignment, have exactly the sizes that the shape gives, and do not overlap. Every byte of an
// output is written, and depends on the input alone. Any thread may call.

#include <cstddef>
#include <optional>
#include <span>

#include "tensor/matrix.h"

namespace deltafin {

// The packed shape with room for exactly the escapes in `bf16`. It can be larger than BF16.
MatrixShape PackedShape(std::span<const std::byte> bf16, size_t rows, size_t cols);

// Returns false, leaving the outputs undefined, if the shape has too little room for the escapes.
[[nodiscard]] bool Pack(std::span<const std::byte> bf16, const MatrixShape& shape,
                        std::span<std::byte> values, std::span<std::byte> scales);

// For threads that share a matrix: packs `bf16` as its rows from `first_row`, before which it has
// `first_escape` escapes. Returns the escapes up to the last of these rows, or nothing if there is
// too little room. Unused room is left as it is.
std::optional<size_t> PackRows(std::span<const std::byte> bf16, size_t first_row,
                               size_t first_escape, const MatrixShape& shape,
                               std::span<std::byte> values, std::span<std::byte> scales);

// Throws kCorrupt if the side data points outside the matrix. Kernels count on this check.
void CheckPacked(const MatrixShape& shape, std::span<const std::byte> scales);

// Restores BF16. It calls CheckPacked itself.
void Unpack(const MatrixShape& shape, std::span<const std::byte> values,
            std::span<const std::byte> scales, std::span<std::byte> bf16);

// Restores as many rows from `first_row` as fill `bf16`, of a matrix that has passed the check.
void UnpackRows(const MatrixShape& shape, std::span<const std::byte> values,
                std::span<const std::byte> scales, size_t first_row, std::span<std::byte> bf16);

// `shape` is a kInt8 one. A row that holds an infinity or a NaN gets a NaN for its scale.
void RoundToInt8(std::span<const std::byte> bf16, const MatrixShape& shape,
                 std::span<std::byte> values, std::span<std::byte> scales);

}  // namespace deltafin
