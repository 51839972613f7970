#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "engine/images/image_intake.h"
#include "model/vision/vision_tower.h"
#include "runtime/loaded_model.h"

namespace deltafin {

// One image's embeddings, which replace its placeholder tokens in prefill.
struct ImageRows {
  size_t position = 0;
  Buffer values;  // [rows, hidden], in the host's memory.
};

// Runs prompts' images through the vision tower, which is in memory only while it does.
class VisionEncoder {
 public:
  // The model must outlive the encoder.
  VisionEncoder(LoadedModel& model, std::filesystem::path path)
      : model_(model), intake_(std::move(path)) {}

  // Any thread may call intake and Need.
  const ImageIntake& intake() const { return intake_; }
  // Encode's peak memory, its result included. Throws if the tower cannot be opened.
  MemoryNeed Need(std::span<const PromptImage> images);

  // `on_progress` may throw to stop the work. All files are decoded first, so damage shows at once.
  using OnProgress = std::function<void(std::string_view detail)>;
  std::vector<ImageRows> Encode(std::span<const PromptImage> images, const OnProgress& on_progress);

 private:
  VisionTower& tower();
  image::Bitmap Decode(const PromptImage& image) const;

  LoadedModel& model_;
  ImageIntake intake_;
  std::mutex mutex_;
  std::optional<VisionTower> tower_;
};

}  // namespace deltafin
