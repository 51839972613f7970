#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "format/checkpoint/safetensors.h"
#include "format/checkpoint/shard_index.h"

namespace deltafin {

// The files of a drafter or of the vision encoder, in a folder or in a store. One thread uses it at
// a time.
class ModelFiles {
 public:
  // Throws kNotFound unless the folder has a config.json.
  static ModelFiles OpenFolder(const std::filesystem::path& folder);
  // Opens the main model's files. A store gives only the bytes that it keeps outside the text
  // model.
  static ModelFiles OpenMain(const std::filesystem::path& model);
  // Opens a store's companion `name`, or that subfolder of a checkpoint or of the store made of it.
  static std::optional<ModelFiles> FindBeside(const std::filesystem::path& model,
                                              std::string_view name);

  const std::string& name() const { return name_; }
  // Changes with the weights.
  uint64_t fingerprint() const { return fingerprint_; }

  // ReadText, RequireTensor and ReadTensor throw an Error that names the file.
  std::string ReadText(const std::string& file) const;
  // Throws unless the tensor is there, in BF16 and of that shape.
  void RequireTensor(const std::string& tensor, const Shape& shape) const;
  void ReadTensor(const std::string& tensor, size_t first_byte, std::span<std::byte> into) const;

 private:
  using ReadFile =
      std::function<void(const std::string& file, uint64_t offset, std::span<std::byte> into)>;

  ModelFiles(std::string name, ReadFile read) : name_(std::move(name)), read_(std::move(read)) {}
  void FindShards();
  static std::optional<ModelFiles> FindInStore(const std::filesystem::path& model,
                                               std::string_view name);
  const std::pair<std::string, TensorEntry>& Find(const std::string& tensor) const;
  void ReadHeader(const std::string& shard) const;
  std::string ReadStart(const std::string& file, size_t bytes) const;

  std::string name_;
  uint64_t fingerprint_ = 0;
  std::map<std::string, uint64_t> sizes_;
  ReadFile read_;
  // If the model has no index file, this lists only the shards.
  ShardIndex index_;
  mutable std::set<std::string> read_shards_;  // Headers are read as they are needed.
  // Each tensor's shard and entry.
  mutable std::map<std::string, std::pair<std::string, TensorEntry>> tensors_;
};

}  // namespace deltafin
