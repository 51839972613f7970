#include "format/checkpoint/safetensors.h"

#include <fmt/ranges.h>
#include <simdjson.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "base/fail.h"
#include "base/sizes.h"
#include "io/files/file.h"
#include "io/files/raw_values.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLengthBytes = kSafetensorsLengthBytes;
constexpr size_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.
constexpr size_t kMaxIndexBytes = kGiB;

bool SizeFitsShape(const TensorEntry& tensor) {
  size_t bytes = DtypeBytes(tensor.dtype);
  if (bytes == 0) return true;  // Whoever needs the tensor refuses its dtype.
  for (const size_t length : tensor.shape) {
    if (__builtin_mul_overflow(bytes, length, &bytes)) return false;
  }
  return bytes == tensor.bytes;
}

TensorEntry ParseEntry(const simdjson::dom::key_value_pair& field, uint64_t data_offset,
                       const std::string& name) {
  TensorEntry tensor{std::string(field.key), std::string(std::string_view(field.value["dtype"]))};
  for (const uint64_t length : simdjson::dom::array(field.value["shape"])) {
    tensor.shape.push_back(length);
  }
  const simdjson::dom::array range = field.value["data_offsets"];
  const uint64_t begin = range.at(0);
  const uint64_t end = range.at(1);
  tensor.offset = data_offset + begin;
  tensor.bytes = end - begin;
  if (end < begin || end > UINT64_MAX - data_offset || !SizeFitsShape(tensor)) {
    Fail(ErrorKind::kCorrupt, "{}: {} is {} {}, which does not fit its offsets {} to {}", name,
         tensor.name, tensor.dtype, FormatShape(tensor.shape), begin, end);
  }
  return tensor;
}

// Sorts by offset.
void CheckPlacement(std::vector<TensorEntry>& tensors, uint64_t file_bytes,
                    const std::string& name) {
  const auto end = [](const TensorEntry& tensor) { return tensor.offset + tensor.bytes; };
  std::ranges::sort(tensors, {},
                    [&](const auto& tensor) { return std::pair(tensor.offset, end(tensor)); });
  for (size_t i = 1; i < tensors.size(); ++i) {
    if (tensors[i].offset < end(tensors[i - 1])) {
      Fail(ErrorKind::kCorrupt, "{}: the offsets of {} and {} overlap", name, tensors[i - 1].name,
           tensors[i].name);
    }
  }
  if (!tensors.empty() && end(tensors.back()) > file_bytes) {
    Fail(ErrorKind::kCorrupt,
         "{} is short: it has {} bytes, and the offsets of {} reach past that, to byte {}", name,
         file_bytes, tensors.back().name, end(tensors.back()));
  }
}

}  // namespace

size_t CountValues(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies());
}

std::string FormatShape(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

size_t DtypeBytes(std::string_view dtype) {
  if (dtype == "U8") return 1;
  if (dtype == "BF16") return 2;
  return dtype == "F32" || dtype == "I32" ? 4 : 0;
}

std::string FetchSafetensorsHeader(const std::function<std::string(size_t bytes)>& read_start,
                                   uint64_t file_bytes, const std::string& name) {
  const std::string start = read_start(std::min<uint64_t>(file_bytes, kLengthBytes));
  if (start.size() < kLengthBytes) {
    Fail(ErrorKind::kCorrupt, "{} is short: it has {} bytes", name, file_bytes);
  }
  if (start.starts_with("version ")) {
    Fail(ErrorKind::kCorrupt, "{} is a Git LFS pointer, not the weights", name);
  }
  const auto length = io::ValueAt<uint64_t>(start, 0);
  if (length > kMaxHeaderBytes) {
    Fail(ErrorKind::kCorrupt, "{} claims a header of {} bytes, and the limit is {}", name, length,
         FormatBytes(kMaxHeaderBytes));
  }
  if (length + kLengthBytes > file_bytes) {
    Fail(ErrorKind::kCorrupt, "{} is short: it has {} bytes, and its header alone takes {}", name,
         file_bytes, length + kLengthBytes);
  }
  return read_start(length + kLengthBytes);
}

std::vector<TensorEntry> ParseSafetensorsHeader(std::string_view header, uint64_t file_bytes,
                                                const std::string& name) {
  const simdjson::padded_string text(header.substr(kLengthBytes));
  std::vector<TensorEntry> tensors;
  try {
    simdjson::dom::parser parser;
    for (const auto& field : simdjson::dom::object(parser.parse(text))) {
      if (field.key == "__metadata__") continue;
      tensors.push_back(ParseEntry(field, header.size(), name));
    }
  } catch (const simdjson::simdjson_error& error) {
    Fail(ErrorKind::kCorrupt, "{} has no valid safetensors header ({})", name, error.what());
  }
  CheckPlacement(tensors, file_bytes, name);
  return tensors;
}

std::vector<TensorEntry> ReadSafetensorsHeader(const fs::path& path) {
  const io::File file = io::File::OpenToRead(path);
  const uint64_t size = file.Size();
  const auto read_start = [&](size_t bytes) {
    std::string start(bytes, '\0');
    file.Read(0, std::as_writable_bytes(std::span(start)));
    return start;
  };
  return ParseSafetensorsHeader(FetchSafetensorsHeader(read_start, size, path.string()), size,
                                path.string());
}

std::string LayOutSafetensors(std::span<TensorEntry> tensors) {
  std::string header(kLengthBytes, '\0');
  header += '{';
  uint64_t offset = 0;
  for (TensorEntry& tensor : tensors) {
    tensor.bytes = CountValues(tensor.shape) * DtypeBytes(tensor.dtype);
    tensor.offset = std::exchange(offset, offset + tensor.bytes);
    if (header.back() != '{') header += ',';
    header +=
        fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", tensor.name,
                    tensor.dtype, fmt::join(tensor.shape, ","), tensor.offset, offset);
  }
  header += '}';
  header.resize(RoundUp(header.size(), kLengthBytes), ' ');
  const uint64_t length = header.size() - kLengthBytes;
  std::memcpy(header.data(), &length, kLengthBytes);
  for (TensorEntry& tensor : tensors) tensor.offset += header.size();
  return header;
}

void ReadShardIndex(const fs::path& path,
                    const std::function<void(std::string_view, std::string_view)>& visit) {
  std::string text = io::ReadWholeFile(path, kMaxIndexBytes, simdjson::SIMDJSON_PADDING);
  if (text.starts_with("\xEF\xBB\xBF")) text.replace(0, 3, "   ");
  try {
    simdjson::dom::parser parser;
    for (const auto& field : simdjson::dom::object(parser.parse(text)["weight_map"])) {
      visit(field.key, std::string_view(field.value));
    }
  } catch (const simdjson::simdjson_error& error) {
    Fail(ErrorKind::kCorrupt, "{} is not a valid shard index ({}); download it again",
         path.string(), error.what());
  }
}

}  // namespace deltafin
