#include "engine/image_intake.h"

#include <algorithm>

#include "base/fail.h"
#include "base/sizes.h"
#include "format/digest.h"
#include "format/open_model.h"
#include "image/data_url.h"
#include "io/file.h"

namespace deltafin {
namespace {

constexpr size_t kLargestConfigBytes = 4 * kMiB;

VisionSpec LoadSpec(const std::filesystem::path& model) {
  const std::filesystem::path folder = FindModelFiles(model);
  const std::filesystem::path path = folder / "config.json";
  const std::optional<VisionConfig> tower =
      ParseVisionConfig(ReadWholeFile(path, kLargestConfigBytes), path.string());
  if (!tower)
    Fail(ErrorKind::kUnsupported,
         "this model has no vision tower, so it takes no image; remove it");
  const PreprocessConfig preprocess = ParsePreprocessConfig(
      ReadWholeFile(folder / "preprocessor_config.json", kLargestConfigBytes));
  if (preprocess.patch_size != tower->patch_size || preprocess.merge_size != tower->merge_size) {
    Fail(ErrorKind::kCorrupt,
         "preprocessor_config.json and config.json disagree about the patches; restore the model's "
         "own files");
  }
  return {*tower, preprocess};
}

}  // namespace

const VisionSpec& ImageIntake::spec() const {
  const std::scoped_lock lock(mutex_);
  return spec_ ? *spec_ : spec_.emplace(LoadSpec(model_));
}

std::vector<PromptImage> ImageIntake::Read(const ChatRequest& request) const {
  std::vector<PromptImage> images;
  for (const std::string_view url : ImageUrls(request)) {
    PromptImage image = {.name = fmt::format("image {}", images.size() + 1)};
    image.file = std::make_shared<const std::string>(ReadDataUrl(url, image.name));
    const PreprocessConfig& config = spec().preprocess;
    image.size = MeasureImage(*image.file, image.name);
    const PatchGrid grid = GridOf(image.size, config);
    image.rows = grid.patches() / (config.merge_size * config.merge_size);
    image.digest = fmt::format("{} {}x{}", Sha256(*image.file), grid.columns, grid.rows);
    images.push_back(std::move(image));
  }
  return images;
}

std::vector<ImageSize> SizesOf(std::span<const PromptImage> images) {
  std::vector<ImageSize> sizes;
  std::ranges::transform(images, std::back_inserter(sizes), &PromptImage::size);
  return sizes;
}

}  // namespace deltafin
