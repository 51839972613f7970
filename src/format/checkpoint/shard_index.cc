#include "format/checkpoint/shard_index.h"

#include <algorithm>
#include <filesystem>
#include <istream>
#include <nlohmann/json.hpp>
#include <streambuf>
#include <utility>

#include "base/fail.h"
#include "base/sizes.h"

namespace deltafin {
namespace {

class RangeStreamBuffer final : public std::streambuf {
 public:
  RangeStreamBuffer(uint64_t bytes, ShardIndex::ReadRange read)
      : bytes_(bytes), read_(std::move(read)) {}

 protected:
  int_type underflow() override {
    if (offset_ == bytes_) return traits_type::eof();
    block_.resize(std::min<uint64_t>(256 * kKiB, bytes_ - offset_));
    read_(offset_, std::as_writable_bytes(std::span(block_)));
    offset_ += block_.size();
    setg(block_.data(), block_.data(), block_.data() + block_.size());
    return traits_type::to_int_type(block_[0]);
  }

 private:
  uint64_t bytes_;
  ShardIndex::ReadRange read_;
  uint64_t offset_ = 0;
  std::string block_;
};

// Takes the pairs of "weight_map". A method returns false if the index is not valid.
class WeightMapReader final : public nlohmann::json::json_sax_t {
 public:
  bool key(string_t& key) override {
    if (depth_ == 1) is_in_map_ = key == "weight_map";
    tensor_ = key;
    return true;
  }
  bool string(string_t& shard) override {
    if (!is_in_map_) return true;
    if (shard != written_) {
      written_ = shard;
      normal_ = std::filesystem::path(shard).lexically_normal().string();
      index_.shards.insert(normal_);
    }
    if (tensor_.find(".experts.") == std::string::npos) index_.shard_of[tensor_] = normal_;
    return depth_ == 2;
  }
  bool start_object(size_t /*size*/) override { return ++depth_ == 2 || !is_in_map_; }
  bool end_object() override { return depth_-- > 0; }
  bool start_array(size_t /*size*/) override { return !is_in_map_; }
  bool end_array() override { return true; }
  bool null() override { return !is_in_map_; }
  bool boolean(bool /*value*/) override { return !is_in_map_; }
  bool number_integer(number_integer_t /*value*/) override { return !is_in_map_; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return !is_in_map_; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override {
    return !is_in_map_;
  }
  bool binary(binary_t& /*value*/) override { return false; }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

  ShardIndex Take() { return std::move(index_); }

 private:
  ShardIndex index_;
  size_t depth_ = 0;
  bool is_in_map_ = false;
  std::string tensor_;
  std::string written_, normal_;  // The last shard's name.
};

}  // namespace

ShardIndex ShardIndex::Read(const std::string& name, uint64_t bytes, const ReadRange& read) {
  RangeStreamBuffer buffer(bytes, read);
  std::istream stream(&buffer);
  WeightMapReader reader;
  const bool is_valid = nlohmann::json::sax_parse(stream, &reader);
  ShardIndex index = reader.Take();
  if (!is_valid || index.shards.empty()) {
    Fail(ErrorKind::kCorrupt, "{} is not a valid shard index; download it again", name);
  }
  for (const std::string& shard : index.shards) {
    if (shard.starts_with('/') || shard.starts_with("../")) {
      Fail(ErrorKind::kCorrupt, "{} lists the shard {}, outside its folder; download it again",
           name, shard);
    }
  }
  return index;
}

std::set<std::string> InferShards(const std::set<std::string>& files) {
  if (constexpr const char* kWhole = "model.safetensors"; files.contains(kWhole)) return {kWhole};
  std::set<std::string> shards = files;
  std::erase_if(shards, [](const std::string& name) {
    return name.find('/') != std::string::npos || !name.ends_with(".safetensors") ||
           (!name.starts_with("model") && name.find("-of-") == std::string::npos);
  });
  return shards;
}

}  // namespace deltafin
