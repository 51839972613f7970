#include "weights/spine/recode.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include "base/error.h"
#include "base/system/machine.h"
#include "tensor/packing.h"

namespace deltafin {
namespace {

constexpr size_t kWeightsPerTask = size_t{1} << 18;

class Recoder {
 public:
  Recoder(const WeightView& from, const WeightLayout::Matrix& to, std::byte* memory)
      : from_(from),
        shape_(to.shape),
        values_(memory + to.values, shape_.value_bytes()),
        scales_(memory + to.scales, shape_.scale_bytes()),
        task_rows_(DivideUp(kWeightsPerTask, shape_.cols)) {}

  // The escapes are counted first, so that each task knows where its own begin.
  std::optional<size_t> Pack(ThreadPool& pool) const {
    std::vector<size_t> before(DivideUp(shape_.rows, task_rows_) + 1);
    pool.ParallelForRanges(shape_.rows, task_rows_, [&](size_t first, size_t rows) {
      before[first / task_rows_ + 1] = PackedShape(Bf16(first, rows), rows, shape_.cols).escapes;
    });
    std::partial_sum(before.begin(), before.end(), before.begin());
    if (before.back() > shape_.escapes) return before.back();

    pool.ParallelForRanges(shape_.rows, task_rows_, [&](size_t first, size_t rows) {
      const size_t task = first / task_rows_;
      const std::optional<size_t> used =
          PackRows(Bf16(first, rows), first, before[task], shape_, values_, scales_);
      DELTAFIN_ASSERT(used == before[task + 1]);
    });
    std::ranges::fill(scales_.last((shape_.escapes - before.back()) * sizeof(PackedEscape)),
                      std::byte{0});
    return std::nullopt;
  }

  void Unpack(ThreadPool& pool) const {
    pool.ParallelForRanges(shape_.rows, task_rows_, [&](size_t first, size_t rows) {
      Restore(first, values_.subspan(first * shape_.row_bytes(), rows * shape_.row_bytes()));
    });
  }

  void Round(ThreadPool& pool) const {
    pool.ParallelForRanges(shape_.rows, task_rows_, [&](size_t first, size_t rows) {
      if (from_.shape.encoding == Encoding::kBf16) return RoundRows(Bf16(first, rows), first, rows);
      std::vector<std::byte> bf16(2 * shape_.cols);
      for (size_t row = first; row < first + rows; ++row) {
        Restore(row, bf16);
        RoundRows(bf16, row, 1);
      }
    });
  }

 private:
  std::span<const std::byte> Bf16(size_t first, size_t rows) const {
    return {from_.values + first * from_.shape.row_bytes(), rows * from_.shape.row_bytes()};
  }

  void Restore(size_t first, std::span<std::byte> bf16) const {
    UnpackRows(from_.shape, {from_.values, from_.shape.value_bytes()},
               {from_.scales, from_.shape.scale_bytes()}, first, bf16);
  }

  void RoundRows(std::span<const std::byte> bf16, size_t first, size_t rows) const {
    const MatrixShape part = {Encoding::kInt8, rows, shape_.cols};
    RoundToInt8(bf16, part, values_.subspan(first * part.row_bytes(), part.value_bytes()),
                scales_.subspan(first * sizeof(float), part.scale_bytes()));
  }

  WeightView from_;
  MatrixShape shape_;
  std::span<std::byte> values_;
  std::span<std::byte> scales_;
  size_t task_rows_;
};

}  // namespace

size_t CountRecodingThreads() {
  constexpr size_t kEnoughForSeveralDrives = 16;
  return std::min(UsableCores(), kEnoughForSeveralDrives);
}

std::optional<size_t> Recode(ThreadPool& pool, const WeightView& from,
                             const WeightLayout::Matrix& to, std::byte* memory) {
  DELTAFIN_ASSERT(from.shape.encoding != to.shape.encoding);
  const Recoder recoder(from, to, memory);
  if (to.shape.encoding == Encoding::kPacked) return recoder.Pack(pool);
  to.shape.encoding == Encoding::kBf16 ? recoder.Unpack(pool) : recoder.Round(pool);
  return std::nullopt;
}

}  // namespace deltafin
