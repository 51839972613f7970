#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "engine/images/prompt_image.h"
#include "format/config/vision_config.h"
#include "image/preprocess.h"
#include "text/chat/chat_request.h"

namespace deltafin {

struct VisionSpec {
  VisionConfig tower;
  image::PreprocessConfig preprocess;
};

// Reads and validates the images in requests to one model. Thread-safe.
class ImageIntake {
 public:
  // The model's files are not read until an image comes.
  explicit ImageIntake(std::filesystem::path model) : model_(std::move(model)) {}

  const std::filesystem::path& model() const { return model_; }
  // Throws kUnsupported if the model has no vision encoder.
  const VisionSpec& spec() const;

  // Measures each image by its header alone, and leaves `position` unset. Throws as ReadDataUrl and
  // MeasureImage do.
  std::vector<PromptImage> Read(const text::ChatRequest& chat) const;
  // MakeRoom reserves `bytes` for decoding an image until its result is dropped, or returns nullopt
  // if they cannot be had now. It throws kOutOfMemory if the model could never take that image.
  using Room = std::optional<std::shared_ptr<void>>;
  using MakeRoom = std::function<Room(const PromptImage& image, size_t bytes)>;
  // Puts a note in place of each image of the history that cannot be read, such as one that a tool
  // brought in. Damage shows only in decoding, so each is decoded once for each `scope`.
  void ReplaceUnreadable(text::ChatRequest& chat, std::string_view scope = {},
                         const MakeRoom& make_room = {}) const;
  // Records damage that the vision encoder found, so that a retry gets a note in the image's place.
  void NoteDamaged(const PromptImage& image) const;

 private:
  void Remember(const std::string& key, bool can_decode) const;
  PromptImage Read(const text::ContentPart& part, std::string name) const;
  bool CanDecode(const PromptImage& image, std::string_view scope, const MakeRoom& make_room) const;

  std::filesystem::path model_;
  mutable std::mutex mutex_;
  mutable std::optional<VisionSpec> spec_;
  mutable std::map<std::string, bool> can_decode_;  // By scope and digest.
};

std::vector<ImageSize> SizesOf(std::span<const PromptImage> images);

}  // namespace deltafin
