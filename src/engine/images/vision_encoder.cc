#include "engine/images/vision_encoder.h"

#include <fmt/format.h>

#include <algorithm>

namespace deltafin {

VisionTower& VisionEncoder::tower() {
  const std::scoped_lock lock(mutex_);
  if (tower_) return *tower_;
  const VisionConfig& config = intake_.spec().tower;
  return tower_.emplace(config,
                        std::make_shared<const ModelFiles>(ModelFiles::OpenMain(intake_.model())),
                        model_.backend(), model_.config().WidestRow());
}

MemoryNeed VisionEncoder::Need(std::span<const PromptImage> images) {
  MemoryNeed peak;
  size_t held_bytes = 0;
  for (const PromptImage& image : images) {
    const image::PreprocessConfig& config = intake_.spec().preprocess;
    const image::PatchGrid grid = image::GridOf(image.size, config);
    const MemoryNeed own = tower().Need(grid);
    peak = {std::max(peak.pool_bytes, own.pool_bytes),
            std::max(
                {peak.ram_bytes, own.ram_bytes, image::PeakBytesToPreprocess(image.size, config)})};
    held_bytes +=
        image::PaddedBytes(grid, config) +
        model_.backend().ram().Footprint(image.rows * model_.config().hidden * sizeof(float));
  }
  return peak + MemoryNeed{.ram_bytes = held_bytes};
}

image::Bitmap VisionEncoder::Decode(const PromptImage& image) const try {
  return image::DecodeImage(*image.file, image.NameInErrors());
} catch (const Error&) {
  intake_.NoteDamaged(image);
  throw;
}

std::vector<ImageRows> VisionEncoder::Encode(std::span<const PromptImage> images,
                                             const OnProgress& on_progress) {
  MemoryPool& host = model_.backend().ram();
  std::vector<std::pair<image::Patches, Buffer>> decoded;
  for (const PromptImage& image : images) {
    const image::PreprocessConfig& config = intake_.spec().preprocess;
    const Buffer decoding =
        host.Reserve(image::PeakBytesToPreprocess(image.size, config), image.name);
    image::Patches patches = image::Preprocess(Decode(image), config);
    Buffer reserve = host.Reserve(image::PaddedBytes(patches.grid, config), image.name);
    decoded.emplace_back(std::move(patches), std::move(reserve));
  }

  std::vector<ImageRows> encoded;
  const std::unique_ptr<VisionTower, void (*)(VisionTower*)> loaded(
      &tower(), [](VisionTower* used) { used->Unload(); });
  for (size_t index = 0; index < images.size(); ++index) {
    const PromptImage& image = images[index];
    const size_t values = image.rows * model_.config().hidden;
    encoded.push_back({image.position, host.Allocate(values * sizeof(float), image.name)});
    loaded->Encode(
        decoded[index].first, {encoded.back().values.floats(), values},
        [&](double share) { on_progress(fmt::format("{}, {:.0f}%", image.name, 100 * share)); });
  }
  return encoded;
}

}  // namespace deltafin
