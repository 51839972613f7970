#include "format/foreign/upstream_metadata.h"

#include <fmt/ranges.h>
#include <simdjson.h>

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "base/strings.h"
#include "io/files/file.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kLargestUpstreamHeaderBytes = 100'000'000;
constexpr uint64_t kLargestUpstreamShardBytes = uint64_t{1} << 40;
constexpr std::string_view kUsualMetadata = R"("__metadata__":{"format":"pt"},)";

// Names become file names, and go into JSON unescaped.
bool IsPlainUpstreamName(std::string_view name) {
  const auto is_odd = [](unsigned char c) { return c < ' ' || c > '~' || c == '"' || c == '\\'; };
  return !name.empty() && name[0] != '.' && name[0] != '/' &&
         name.find("/.") == std::string_view::npos && std::ranges::none_of(name, is_odd);
}

[[noreturn]] void FailOnInventory(const fs::path& path, std::string_view fault) {
  Fail(
      ErrorKind::kCorrupt,
      "{} is not a valid inventory ({}); restore it with upstream's setup, or give --from only the "
      "folders of experts",
      path.string(), fault);
}

void AddInventoryEntry(const fs::path& path, const simdjson::dom::key_value_pair& field,
                       std::map<std::string, UpstreamShard, std::less<>>& shards) {
  const std::string_view name = field.value["shard"];
  const uint64_t header_bytes = field.value["hlen"];
  const uint64_t begin = field.value["offsets"].at(0);
  const uint64_t end = field.value["offsets"].at(1);
  const uint64_t data_offset = kSafetensorsLengthBytes + header_bytes;
  auto shard = shards.find(name);
  if (shard == shards.end())
    shard = shards.emplace(name, UpstreamShard{std::string(name), data_offset}).first;
  TensorEntry tensor = {std::string(field.key),
                        std::string(std::string_view(field.value["dtype"]))};
  if (!IsPlainUpstreamName(name) || !IsPlainUpstreamName(tensor.name) ||
      !IsPlainUpstreamName(tensor.dtype) || header_bytes > kLargestUpstreamHeaderBytes ||
      data_offset != shard->second.data_offset || end < begin || end > kLargestUpstreamShardBytes) {
    FailOnInventory(path, fmt::format("see {:?}", tensor.name));
  }
  for (const uint64_t length : simdjson::dom::array(field.value["shape"]))
    tensor.shape.push_back(length);
  tensor.offset = data_offset + begin;
  tensor.bytes = end - begin;
  shard->second.tensors.push_back(std::move(tensor));
}

}  // namespace

ShardHeader UpstreamShard::RebuildHeader() const {
  std::string header = std::string(kSafetensorsLengthBytes, '\0') + '{';
  for (const TensorEntry& tensor : tensors) {
    fmt::format_to(std::back_inserter(header),
                   R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}},)", tensor.name,
                   tensor.dtype, fmt::join(tensor.shape, ","), tensor.offset - data_offset,
                   tensor.offset - data_offset + tensor.bytes);
  }
  header.back() = '}';
  if (header.size() > data_offset) {
    Fail(ErrorKind::kCorrupt, "the inventory has more tensors in {} than its header has room for",
         name);
  }
  // Padding alone is at most seven bytes.
  if (header.size() + kUsualMetadata.size() <= data_offset)
    header.insert(kSafetensorsLengthBytes + 1, kUsualMetadata);
  header.resize(data_offset, ' ');
  const uint64_t length = data_offset - kSafetensorsLengthBytes;
  std::memcpy(header.data(), &length, sizeof length);
  return {name, file_bytes, std::move(header)};
}

std::vector<UpstreamShard> ReadUpstreamInventory(const fs::path& path) {
  std::map<std::string, UpstreamShard, std::less<>> by_name;
  try {
    const std::string text = io::ReadWholeFile(path, kGiB, simdjson::SIMDJSON_PADDING);
    simdjson::dom::parser parser;
    for (const auto& field : simdjson::dom::object(parser.parse(text)))
      AddInventoryEntry(path, field, by_name);
  } catch (const simdjson::simdjson_error& error) {
    FailOnInventory(path, error.what());
  }
  if (by_name.empty()) FailOnInventory(path, "it lists no tensor");
  std::vector<UpstreamShard> shards;
  for (auto& [name, shard] : by_name) {
    std::ranges::sort(shard.tensors, {}, [](const TensorEntry& tensor) {
      return std::pair(tensor.offset, tensor.bytes);
    });
    shard.file_bytes = shard.data_offset;
    for (const TensorEntry& tensor : shard.tensors) {
      if (tensor.offset != shard.file_bytes)
        FailOnInventory(path, fmt::format("it has a gap or an overlap before {}", tensor.name));
      shard.file_bytes += tensor.bytes;
    }
    shards.push_back(std::move(shard));
  }
  return shards;
}

std::string RebuildShardIndex(const std::vector<UpstreamShard>& shards) {
  std::vector<std::pair<std::string_view, std::string_view>> places;
  uint64_t bytes = 0;
  for (const UpstreamShard& shard : shards) {
    bytes += shard.file_bytes - shard.data_offset;
    for (const TensorEntry& tensor : shard.tensors) places.emplace_back(tensor.name, shard.name);
  }
  std::ranges::sort(places);
  std::string text = fmt::format(
      "{{\n  \"metadata\": {{\n    \"total_size\": {}\n  }},\n  \"weight_map\": {{", bytes);
  for (const auto& [tensor, shard] : places)
    fmt::format_to(std::back_inserter(text), "\n    \"{}\": \"{}\",", tensor, shard);
  text.pop_back();
  return text + "\n  }\n}\n";
}

Scale4Hashes ReadScale4Hashes(const fs::path& path) {
  Scale4Hashes hashes;
  try {
    const std::string text = io::ReadWholeFile(path, kGiB, simdjson::SIMDJSON_PADDING);
    simdjson::dom::parser parser;
    for (const auto& entry : simdjson::dom::array(parser.parse(text)["entries"])) {
      const uint64_t layer = entry["layer"];
      const uint64_t expert = entry["expert"];
      hashes[{layer, expert}] = ToLower(std::string_view(entry["source_sha256"]));
    }
  } catch (const simdjson::simdjson_error& error) {
    Fail(ErrorKind::kCorrupt, "{} is not a valid manifest ({})", path.string(), error.what());
  }
  return hashes;
}

}  // namespace deltafin
