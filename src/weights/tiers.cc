#include "weights/tiers.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "base/sizes.h"

namespace deltafin {
namespace {

struct Plane {
  size_t* offset;
  size_t bytes;
};

// The planes of `layout`, in the order in which they lie.
std::vector<Plane> ListPlanes(WeightLayout& layout) {
  std::vector<Plane> planes;
  for (WeightLayout::Matrix& matrix : layout.matrices) {
    planes.push_back({&matrix.values, matrix.shape.value_bytes()});
    if (matrix.shape.scale_bytes() > 0)
      planes.push_back({&matrix.scales, matrix.shape.scale_bytes()});
  }
  std::ranges::sort(planes, {}, [](const Plane& plane) { return *plane.offset; });
  return planes;
}

size_t AlignmentInRam(const Backend& backend) {
  for (size_t tier = 0; const Backend* processor = backend.ProcessorOf(tier); ++tier) {
    if (processor->works_in_ram()) return processor->traits().weight_alignment;
  }
  return 1;
}

bool AlignsInRam(const Backend& backend) { return AlignmentInRam(backend) > 1; }

}  // namespace

WeightLayout DeviceLayout(const WeightLayout& landed) {
  if (landed.coded_bytes > 0) return landed;
  WeightLayout layout;
  const auto take = [&](size_t bytes) {
    return std::exchange(layout.bytes, layout.bytes + RoundUp(bytes, kDeviceAlignment));
  };
  for (const WeightLayout::Matrix& matrix : landed.matrices) {
    layout.matrices.push_back({matrix.shape, take(matrix.shape.value_bytes())});
  }
  for (WeightLayout::Matrix& matrix : layout.matrices)
    matrix.scales = take(matrix.shape.scale_bytes());
  return layout;
}

WeightLayout LayoutIn(const Backend& backend, const MemoryPool& tier, const WeightLayout& landed) {
  if (&tier != &backend.ram()) return DeviceLayout(landed);
  if (!AlignsInRam(backend) || landed.coded_bytes > 0) return landed;
  WeightLayout layout = landed;
  size_t end = 0;
  for (const auto& [offset, bytes] : ListPlanes(layout)) {
    *offset = RoundUp(std::max(*offset, end), AlignmentInRam(backend));
    end = *offset + bytes;
  }
  layout.bytes = std::max(layout.bytes, RoundUp(end, io::kBlockBytes));
  return layout;
}

WeightLayout AlignInPlace(const Backend& backend, const WeightLayout& landed, std::byte* buffer) {
  if (!AlignsInRam(backend)) return landed;
  WeightLayout before = landed;
  WeightLayout after = LayoutIn(backend, backend.ram(), landed);
  const std::vector<Plane> from = ListPlanes(before);
  const std::vector<Plane> to = ListPlanes(after);
  for (size_t i = from.size(); i-- > 0;) {
    if (*to[i].offset == *from[i].offset) continue;
    std::memmove(buffer + *to[i].offset, buffer + *from[i].offset, from[i].bytes);
  }
  return after;
}

size_t ExpertSlotBytes(const Backend& backend, const MemoryPool& tier, const Catalog& catalog) {
  const WeightLayout usual = catalog.UsualExpert().layout;
  return usual.coded_bytes > 0 ? usual.bytes : LargestExpertSlotBytes(backend, tier, catalog);
}

size_t LargestExpertSlotBytes(const Backend& backend, const MemoryPool& tier,
                              const Catalog& catalog) {
  if (&tier != &backend.ram()) {
    // A coded expert is smaller than a plain one, but takes whole blocks.
    return RoundUp(DeviceLayout({catalog.UsualExpert().layout.matrices}).bytes, io::kBlockBytes);
  }
  static_assert(2 * kExpertMatrices * kDeviceAlignment <= io::kBlockBytes);
  return catalog.LargestExpertBytes() + (AlignsInRam(backend) ? io::kBlockBytes : 0);
}

WeightView ViewIn(const WeightLayout& layout, size_t matrix, const std::byte* buffer,
                  const MemoryPool* pool) {
  const auto& [shape, values, scales] = layout.matrices[matrix];
  return {shape, buffer + values, shape.scale_bytes() > 0 ? buffer + scales : nullptr, pool};
}

ExpertJob JobIn(const WeightLayout& layout, const std::byte* buffer, const MemoryPool* pool) {
  ExpertJob job;
  size_t weights = 0;
  for (size_t i = 0; WeightView* view : {&job.gate, &job.up, &job.down}) {
    *view = layout.coded_bytes > 0 ? WeightView{.shape = layout.matrices[i].shape, .pool = pool}
                                   : ViewIn(layout, i, buffer, pool);
    weights += view->shape.rows * view->shape.cols;
    ++i;
  }
  if (layout.coded_bytes > 0) job.coded = {buffer, layout.coded_bytes, weights / kMxfp4Group};
  return job;
}

}  // namespace deltafin
