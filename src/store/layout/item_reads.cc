#include "store/layout/item_reads.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "tensor/coding/coded_expert.h"
#include "tensor/scale_packing.h"

namespace deltafin::store {
namespace {

// Appends reads of the stripes that hold `bytes` of a payload from `first`, into a buffer from
// `buffer_offset`. Returns where in the payload the first of those stripes starts.
size_t AppendReads(const Item& item, size_t first, size_t bytes, size_t buffer_offset,
                   std::vector<io::BlockRead>& reads) {
  std::optional<size_t> base;
  size_t start = 0;
  for (const Stripe& stripe : item.stripes) {
    if (start >= first + bytes) break;
    if (start + stripe.bytes > first) {
      if (!base) base = start;
      reads.push_back({{stripe.places[0].file, stripe.places[0].offset, stripe.bytes},
                       buffer_offset + start - *base,
                       {stripe.places.begin() + 1, stripe.places.end()},
                       stripe.checksum});
    }
    start += stripe.bytes;
  }
  return base.value_or(0);
}

std::vector<io::BlockRead> ReadsOf(const Item& item) {
  std::vector<io::BlockRead> reads;
  const bool is_coded = item.form == Item::Form::kCoded;
  AppendReads(item, 0, is_coded ? item.coded_bytes : item.payload_bytes(), 0, reads);
  return reads;
}

size_t EndOfBuffer(const std::vector<io::BlockRead>& reads) {
  if (reads.empty()) return 0;
  return reads.back().buffer_offset + RoundUp(reads.back().from.bytes, io::kBlockBytes);
}

}  // namespace

WeightLayout LayOutExpert(const ModelConfig& config, Encoding encoding) {
  WeightLayout layout;
  for (const MatrixShape& shape : ExpertShapes(config, encoding)) {
    layout.matrices.push_back(
        {shape, std::exchange(layout.bytes, layout.bytes + shape.value_bytes())});
  }
  for (WeightLayout::Matrix& matrix : layout.matrices) {
    matrix.scales = std::exchange(layout.bytes, layout.bytes + matrix.shape.scale_bytes());
  }
  return layout;
}

size_t RoomForExpert(const WeightLayout& layout) {
  return RoundUp(layout.bytes + kMostScaleGrowthBytes, io::kBlockBytes);
}

StoredWeights TypicalExpert(const WeightLayout& layout, Item::Form form) {
  StoredWeights expert = {.layout = {layout.matrices, RoomForExpert(layout)}};
  const size_t scale_bytes = layout.bytes - layout.matrices[0].scales;
  if (scale_bytes == 0) return expert;
  if (form == Item::Form::kCoded) return CodedExpertOfSize(layout, TypicalCodedBytes(scale_bytes));
  expert.packed_scales = TypicalPackedScaleBytes(scale_bytes);
  return expert;
}

StoredWeights CodedExpertOfSize(const WeightLayout& layout, size_t coded_bytes) {
  return {.layout = {layout.matrices, RoundUp(coded_bytes, io::kBlockBytes), coded_bytes}};
}

StoredWeights LocateExpertItem(const Item& item, const WeightLayout& layout) {
  if (item.form == Item::Form::kCoded)
    return {ReadsOf(item), CodedExpertOfSize(layout, item.coded_bytes).layout};
  StoredWeights weights = {ReadsOf(item), {layout.matrices, RoomForExpert(layout)}};
  if (item.form == Item::Form::kPackedScales) {
    weights.packed_scales = item.payload_bytes() - layout.matrices[0].scales;
  }
  return weights;
}

StoredWeights LocateRowsItem(const Item& item, size_t cols) {
  const bool is_packed = item.form == Item::Form::kPackedRows;
  const MatrixShape shape = {is_packed ? Encoding::kPacked : Encoding::kBf16,
                             item.original_bytes() / 2 / cols, cols, item.escapes};
  return {
      ReadsOf(item),
      {{{shape, 0, is_packed ? shape.value_bytes() : 0}}, RoundUp(shape.bytes(), io::kBlockBytes)}};
}

StoredValues LocateValuesIn(std::span<const Item> parts, size_t first, size_t count) {
  StoredValues values = {.is_f32 = parts[0].kind == Item::Kind::kF32};
  const size_t value_bytes = values.is_f32 ? 4 : 2;
  const size_t end = (first + count) * value_bytes;
  for (const Item& part : parts) {
    const size_t from = std::max<size_t>(first * value_bytes, part.first);
    const size_t to = std::min<size_t>(end, part.first + part.original_bytes());
    if (from >= to) continue;
    const bool is_first = values.reads.empty();
    const size_t base =
        AppendReads(part, from - part.first, to - from, EndOfBuffer(values.reads), values.reads);
    if (is_first) values.offset = from - part.first - base;
  }
  values.buffer_bytes = EndOfBuffer(values.reads);
  return values;
}

}  // namespace deltafin::store
