#include "format/safetensors.h"

#include <fmt/ranges.h>
#include <simdjson.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "base/fail.h"
#include "base/sizes.h"
#include "io/file.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little);

constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr size_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.
constexpr size_t kMaxIndexBytes = kGiB;

simdjson::padded_string ReadHeaderText(const File& file) {
  const std::string name = file.path().string();
  const uint64_t size = file.Size();
  if (size < kLengthBytes) Fail(ErrorKind::kCorrupt, "{} is short: it has {} bytes", name, size);
  uint64_t length = 0;
  file.Read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (std::memcmp(&length, "version ", kLengthBytes) == 0) {
    Fail(ErrorKind::kCorrupt, "{} is a Git LFS pointer, not the weights", name);
  }
  if (length > kMaxHeaderBytes) {
    Fail(ErrorKind::kCorrupt, "{} claims a header of {} bytes, and the limit is {}", name, length,
         FormatBytes(kMaxHeaderBytes));
  }
  if (length > size - kLengthBytes) {
    Fail(ErrorKind::kCorrupt, "{} is short: it has {} bytes, and its header alone takes {}", name,
         size, length + kLengthBytes);
  }
  simdjson::padded_string text(length);
  file.Read(kLengthBytes, std::as_writable_bytes(std::span(text.data(), length)));
  return text;
}

bool SizeFitsShape(const TensorEntry& tensor) {
  size_t bytes = DtypeBytes(tensor.dtype);
  if (bytes == 0) return true;  // Whoever needs the tensor refuses its dtype.
  for (const size_t length : tensor.shape) {
    if (__builtin_mul_overflow(bytes, length, &bytes)) return false;
  }
  return bytes == tensor.bytes;
}

TensorEntry ParseEntry(const simdjson::dom::key_value_pair& field, uint64_t data_offset,
                       const fs::path& path) {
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
    Fail(ErrorKind::kCorrupt, "{}: {} is {} {}, which does not fit its offsets {} to {}",
         path.string(), tensor.name, tensor.dtype, FormatShape(tensor.shape), begin, end);
  }
  return tensor;
}

// Sorts by offset.
void CheckPlacement(std::vector<TensorEntry>& tensors, const File& file) {
  const auto end = [](const TensorEntry& tensor) { return tensor.offset + tensor.bytes; };
  std::ranges::sort(tensors, {},
                    [&](const auto& tensor) { return std::pair(tensor.offset, end(tensor)); });
  for (size_t i = 1; i < tensors.size(); ++i) {
    if (tensors[i].offset < end(tensors[i - 1])) {
      Fail(ErrorKind::kCorrupt, "{}: the offsets of {} and {} overlap", file.path().string(),
           tensors[i - 1].name, tensors[i].name);
    }
  }
  if (!tensors.empty() && end(tensors.back()) > file.Size()) {
    Fail(ErrorKind::kCorrupt,
         "{} is short: it has {} bytes, and the offsets of {} reach past that, to byte {}",
         file.path().string(), file.Size(), tensors.back().name, end(tensors.back()));
  }
}

}  // namespace

size_t CountValues(const Shape& shape) {
  size_t values = 1;
  for (const size_t length : shape) values *= length;
  return values;
}

std::string FormatShape(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

size_t DtypeBytes(std::string_view dtype) {
  if (dtype == "U8") return 1;
  if (dtype == "BF16") return 2;
  return dtype == "F32" || dtype == "I32" ? 4 : 0;
}

std::vector<TensorEntry> ReadSafetensorsHeader(const fs::path& path) {
  const File file = File::OpenToRead(path);
  const simdjson::padded_string text = ReadHeaderText(file);
  std::vector<TensorEntry> tensors;
  try {
    simdjson::dom::parser parser;
    for (const auto& field : simdjson::dom::object(parser.parse(text))) {
      if (field.key == "__metadata__") continue;
      tensors.push_back(ParseEntry(field, kLengthBytes + text.size(), path));
    }
  } catch (const simdjson::simdjson_error& error) {
    Fail(ErrorKind::kCorrupt, "{} has no valid safetensors header ({})", path.string(),
         error.what());
  }
  CheckPlacement(tensors, file);
  return tensors;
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
  std::string text = ReadWholeFile(path, kMaxIndexBytes, simdjson::SIMDJSON_PADDING);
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
