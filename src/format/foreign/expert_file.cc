#include "format/foreign/expert_file.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "format/checkpoint/digest.h"

namespace deltafin {
namespace {

// A 16-bit count, and up to 100 escapes of a 32-bit index and a scale.
constexpr size_t kEscapeTableBytes = 512;
constexpr size_t kBytesPerScaleEscape = 5;
constexpr size_t kMostScaleEscapes = 100;
constexpr unsigned kScaleEscapeCode = 3;
constexpr size_t kRecodedBlockBytes = 4096;

// Returns false if the escapes are not those that the codes call for.
bool ExpandScales(std::span<const std::byte> recoded, size_t rows, size_t escapes_offset,
                  std::span<std::byte> scales) {
  const auto code_of = [&](size_t index) {
    return std::to_integer<unsigned>(recoded[rows + index / 4]) >> (index % 4 * 2) & 3;
  };
  const size_t per_row = scales.size() / rows;
  size_t escapes = 0;
  for (size_t row = 0; row < rows; ++row) {
    for (size_t index = row * per_row; index < (row + 1) * per_row; ++index) {
      escapes += code_of(index) == kScaleEscapeCode ? 1 : 0;
      scales[index] =
          static_cast<std::byte>(std::to_integer<unsigned>(recoded[row]) - code_of(index));
    }
  }
  uint16_t count = 0;
  std::memcpy(&count, &recoded[escapes_offset], sizeof count);
  if (count != escapes || count > kMostScaleEscapes) return false;
  for (size_t number = 0; number < count; ++number) {
    const size_t at = escapes_offset + sizeof count + number * kBytesPerScaleEscape;
    uint32_t index = 0;
    std::memcpy(&index, &recoded[at], sizeof index);
    if (index >= scales.size() || code_of(index) != kScaleEscapeCode) return false;
    scales[index] = recoded[at + sizeof index];
  }
  return true;
}

}  // namespace

ExpertFileLayout::ExpertFileLayout(const ModelConfig& config) {
  constexpr std::array<size_t, kExpertMatrices> kPlacesInFile = {0, 2, 1};
  const auto shapes = ExpertShapes(config, Encoding::kMxfp4);
  for (const MatrixShape& shape : shapes) value_bytes_ += shape.value_bytes();
  size_t values = 0;
  raw_bytes_ = value_bytes_;
  for (size_t matrix = 0; matrix < kExpertMatrices; ++matrix) {
    const MatrixShape& shape = shapes[matrix];
    parts_[kPlacesInFile[matrix]] = {shape, values, static_cast<size_t>(raw_bytes_)};
    values += shape.value_bytes();
    raw_bytes_ += shape.scale_bytes();
    escapes_offset_ = std::max(escapes_offset_, shape.rows + DivideUp(shape.scale_bytes(), 4));
  }
}

// With K3's dimensions, the recoded scales fill whole blocks without any rounding.
bool ExpertFileLayout::Fits(uint64_t file_bytes) const {
  const size_t recoded = escapes_offset_ + kEscapeTableBytes;
  return file_bytes == raw_bytes_ || file_bytes == value_bytes_ + kExpertMatrices * recoded ||
         file_bytes == value_bytes_ + kExpertMatrices * RoundUp(recoded, kRecodedBlockBytes);
}

Bytes ExpertFileLayout::Decode(std::span<const std::byte> file, const std::string& name) const {
  if (!Fits(file.size())) {
    Fail(ErrorKind::kCorrupt, "{} has {} bytes, and an expert has {}", name, file.size(),
         raw_bytes_);
  }
  const bool is_raw = file.size() == raw_bytes_;
  const size_t recoded_bytes = (file.size() - value_bytes_) / kExpertMatrices;
  Bytes expert(raw_bytes_);
  for (const auto& [shape, values, scales] : parts_) {
    std::memcpy(&expert[values], file.data(), shape.value_bytes());
    file = file.subspan(shape.value_bytes());
    if (is_raw) {
      std::memcpy(&expert[scales], file.data(), shape.scale_bytes());
    } else if (!ExpandScales(file, shape.rows, escapes_offset_,
                             std::span(expert).subspan(scales, shape.scale_bytes()))) {
      Fail(ErrorKind::kCorrupt, "the recoded scales of {} are damaged", name);
    }
    file = file.subspan(is_raw ? shape.scale_bytes() : recoded_bytes);
  }
  return expert;
}

std::string ExpertFileLayout::HashAsRaw(std::span<const std::byte> expert) const {
  FileDigest digest({});
  for (const auto& [shape, values, scales] : parts_) {
    digest.Add(expert.subspan(values, shape.value_bytes()));
    digest.Add(expert.subspan(scales, shape.scale_bytes()));
  }
  return digest.Finish();
}

}  // namespace deltafin
