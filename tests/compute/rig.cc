#include "compute/rig.h"

#include <algorithm>
#include <bit>

#include "base/sizes.h"

namespace deltafin {

Rig::Rig(const TestBackend& backend, size_t widest_row, size_t threads)
    : backend_(backend.make({.threads = threads,
                             .memory = std::make_shared<Memory>(2 * kGiB),
                             .vram_bytes = 2 * kGiB,
                             .widest_row = widest_row})) {}

Rows Rig::Poisoned(size_t count, size_t width, Layout layout) {
  size_t stride = width;
  if (layout == Layout::kAligned) stride = RoundUp(width, kWidthStep) + kWidthStep;
  if (layout == Layout::kUnaligned) stride = (width + 1) | 1;
  const size_t offset = layout == Layout::kUnaligned ? 1 : 0;
  const size_t values = offset + count * stride;
  buffers_.push_back(backend_->pool().Allocate(values * sizeof(float), "test rows"));
  float* data = buffers_.back().floats();
  backend_->Write(std::vector(values, Poison()), Rows::Dense(data, 1, values));
  return {data + offset, count, width, stride};
}

Rows Rig::Put(const HostRows& rows, Layout layout) {
  const Rows placed = Poisoned(rows.count, rows.width, layout);
  backend_->Write(rows.values, placed);
  return placed;
}

Rows Rig::PutPositions(const Positions& positions) {
  HostRows words(positions.count, positions.width);
  std::ranges::transform(positions.values, words.values.begin(),
                         [](uint32_t position) { return std::bit_cast<float>(position); });
  return Put(words);
}

const std::byte* Rig::PutBytes(std::span<const std::byte> bytes, size_t offset) {
  if (bytes.empty()) return nullptr;
  const Buffer staged = backend_->ram().Allocate(bytes.size(), "staged test weights");
  std::ranges::copy(bytes, staged.data());
  buffers_.push_back(backend_->pool().Allocate(offset + bytes.size(), "test weights"));
  const UploadPart part = {{staged.data(), bytes.size()}, buffers_.back().data() + offset};
  backend_->Upload({&part, 1});
  return part.to;
}

WeightView Rig::Put(const HostMatrix& matrix) {
  const size_t offset = backend_->traits().weight_alignment == 1 ? 3 : kDeviceAlignment;
  return {matrix.shape, PutBytes(matrix.values, offset), PutBytes(matrix.scales, offset),
          &backend_->pool()};
}

CodedExpert Rig::PutCoded(std::span<const std::byte> coded, size_t groups) {
  return {PutBytes(coded, 0), coded.size(), groups};
}

std::vector<const float*> Rig::PutCache(const HostRows& cache, CacheType type) {
  const size_t words = cache.width / (type == CacheType::kBf16 ? 2 : 1);
  std::vector<const float*> blocks;
  for (size_t first = 0; first < cache.count; first += kCacheBlockPositions) {
    const HostRows entries =
        cache.Slice(first, std::min(kCacheBlockPositions, cache.count - first));
    const Rows used = Poisoned(kCacheBlockPositions, words, Layout::kDense).Slice(0, entries.count);
    if (type == CacheType::kBf16) {
      backend_->RoundToBf16(Put(entries), used);
    } else {
      backend_->Write(entries.values, used);
    }
    blocks.push_back(used.data);
  }
  return blocks;
}

HostRows Rig::Get(Rows rows) const {
  if (rows.stride > rows.width) {
    const Rows between = rows.Columns(rows.width, rows.stride - rows.width);
    std::vector<float> padding(between.count * between.width);
    backend_->Read(between, padding);
    EXPECT_TRUE(std::ranges::all_of(padding, IsPoison)) << "a write went past the end of a row";
  }
  HostRows result(rows.count, rows.width);
  backend_->Read(rows, result.values);
  return result;
}

HostRows Rig::Score(const MlaShape& shape, const HostRows& queries, const HostRows& gates,
                    const HostRows& cache) {
  const size_t first_position = cache.count - queries.count;
  const Rows room = Poisoned(queries.count, RoundUp(cache.count, kCacheBlockPositions));
  backend_->ScorePositions(shape, Put(queries), Put(gates, Layout::kUnaligned), first_position,
                           PutCache(cache, shape.cache_type), room.Columns(0, cache.count));
  const HostRows written = Get(room);
  HostRows seen(queries.count, cache.count);
  for (size_t row = 0; row < seen.count; ++row) {
    std::copy_n(&written(row, 0), first_position + row + 1, &seen(row, 0));
  }
  return seen;
}

Positions Rig::Choose(const HostRows& scores, size_t count) {
  const Rows out = Poisoned(scores.count, count);
  backend_->ChoosePositions(Put(scores), scores.width - scores.count, out);
  Positions chosen(scores.count, count);
  std::ranges::transform(Get(out).values, chosen.values.begin(),
                         [](float word) { return std::bit_cast<uint32_t>(word); });
  return chosen;
}

void ForUnevenPieces(size_t count, const std::function<void(size_t first, size_t size)>& run) {
  constexpr size_t kSizes[] = {1, 2, 3, 1, 4, 5, 6, 7, 8, 9, 17, 33, 70};
  for (size_t first = 0, piece = 0; first < count; ++piece) {
    const size_t size = std::min(kSizes[piece % std::size(kSizes)], count - first);
    run(first, size);
    first += size;
  }
}

}  // namespace deltafin
