#include "engine/images/image_intake.h"

#include <algorithm>

#include "base/fail.h"
#include "base/sizes.h"
#include "format/checkpoint/digest.h"
#include "image/data_url.h"
#include "io/files/file.h"
#include "open/open_model.h"
#include "text/chat/history.h"

namespace deltafin {
namespace {

constexpr size_t kLargestConfigBytes = 4 * kMiB;
constexpr size_t kMostVerdicts = 1024;
constexpr std::string_view kDamaged = "damaged";  // A key prefix that holds for all scopes.

VisionSpec LoadSpec(const std::filesystem::path& model) {
  const std::filesystem::path folder = FindModelFiles(model);
  const std::filesystem::path path = folder / "config.json";
  const std::optional<VisionConfig> tower =
      ParseVisionConfig(io::ReadWholeFile(path, kLargestConfigBytes), path.string());
  if (!tower)
    Fail(ErrorKind::kUnsupported,
         "this model has no vision tower, so it takes no image; remove it");
  const std::filesystem::path preprocessor = folder / "preprocessor_config.json";
  if (!std::filesystem::exists(preprocessor)) {
    Fail(ErrorKind::kNotFound,
         "an image needs {}, which is missing; download it, or after an import without the hub, "
         "run `deltafin setup` again with the network",
         preprocessor.string());
  }
  const image::PreprocessConfig preprocess =
      image::ParsePreprocessConfig(io::ReadWholeFile(preprocessor, kLargestConfigBytes));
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

PromptImage ImageIntake::Read(const text::ContentPart& part, std::string name) const {
  PromptImage image = {.name = std::move(name), .path = part.path};
  image.file =
      std::make_shared<const std::string>(image::ReadDataUrl(part.text, image.NameInErrors()));
  const image::PreprocessConfig& config = spec().preprocess;
  image.size = image::MeasureImage(*image.file, image.NameInErrors());
  if (const ImageSize fitted = image::FitToLimits(image.size, config);
      !part.may_shrink && fitted.pixels() < image.size.pixels()) {
    Fail(ErrorKind::kInvalidInput,
         "{} is {}x{}, and its `oversized_image` is error; scale it to {}x{}", image.NameInErrors(),
         image.size.width, image.size.height, fitted.width, fitted.height);
  }
  const image::PatchGrid grid = image::GridOf(image.size, config);
  image.rows = grid.patches() / (config.merge_size * config.merge_size);
  image.digest = fmt::format("{} {}x{}", Sha256(*image.file), grid.columns, grid.rows);
  return image;
}

std::vector<PromptImage> ImageIntake::Read(const text::ChatRequest& chat) const {
  std::vector<PromptImage> images;
  const auto add = [&](const text::ContentPart& part) {
    images.push_back(Read(part, fmt::format("image {}", images.size() + 1)));
  };
  if (chat.raw) {
    for (const std::string& url : chat.raw->image_urls) add({url});
  }
  for (const text::ChatMessage& message : chat.messages) {
    for (const text::ContentPart& part : message.content) {
      if (part.is_image) add(part);
    }
  }
  return images;
}

bool ImageIntake::CanDecode(const PromptImage& image, std::string_view scope,
                            const MakeRoom& make_room) const {
  const std::string key = std::string(scope) + image.digest;
  std::unique_lock lock(mutex_);
  if (const auto known = can_decode_.find(key); known != can_decode_.end()) return known->second;
  if (can_decode_.contains(std::string(kDamaged) + image.digest)) return false;
  lock.unlock();
  const Room room =
      make_room ? make_room(image, image::PeakBytesToDecode(image.size)) : Room(nullptr);
  if (!room) return true;  // A sound image must not be lost for want of memory.
  bool is_sound = true;
  try {
    image::DecodeImage(*image.file, image.name);
  } catch (const Error&) {
    is_sound = false;
  }
  Remember(key, is_sound);
  return is_sound;
}

void ImageIntake::NoteDamaged(const PromptImage& image) const {
  Remember(std::string(kDamaged) + image.digest, false);
}

void ImageIntake::Remember(const std::string& key, bool can_decode) const {
  const std::scoped_lock lock(mutex_);
  if (can_decode_.size() == kMostVerdicts) can_decode_.clear();
  can_decode_[key] = can_decode;
}

void ImageIntake::ReplaceUnreadable(text::ChatRequest& chat, std::string_view scope,
                                    const MakeRoom& make_room) const {
  const auto is_readable = [&](const text::ContentPart& part) {
    try {
      return CanDecode(Read(part, "an image"), scope, make_room);
    } catch (const Error& error) {
      using enum ErrorKind;
      const ErrorKind kind = error.kind();
      if (kind != kInvalidInput && kind != kUnsupported && kind != kOutOfMemory) throw;
      return false;
    }
  };
  const text::ChatMessage* newest = text::FindNewUserMessage(chat);
  for (text::ChatMessage& message : chat.messages) {
    for (text::ContentPart& part : message.content) {
      // An image without a path was given by a flag just now.
      if (!part.is_image || &message == newest || part.path.empty() || is_readable(part)) continue;
      chat.left_out.push_back(part.path);
      part = {text::NoteOnUnreadable("An image")};
    }
  }
}

std::vector<ImageSize> SizesOf(std::span<const PromptImage> images) {
  std::vector<ImageSize> sizes;
  std::ranges::transform(images, std::back_inserter(sizes), &PromptImage::size);
  return sizes;
}

}  // namespace deltafin
