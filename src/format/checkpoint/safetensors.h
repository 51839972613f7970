#pragma once

// The safetensors format: an 8-byte little-endian length, a JSON header of that length, then data.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace deltafin {

inline constexpr size_t kSafetensorsLengthBytes = sizeof(uint64_t);

using Shape = std::vector<size_t>;

size_t CountValues(const Shape& shape);
// Such as "[96, 7168]".
std::string FormatShape(const Shape& shape);
// Bytes per value, or 0 for an unknown dtype.
size_t DtypeBytes(std::string_view dtype);

struct TensorEntry {
  std::string name;
  std::string dtype;
  Shape shape;
  uint64_t offset = 0;  // From the start of the file.
  size_t bytes = 0;
};

// Reads a file's header, and checks that each tensor's size fits its shape, that it lies within the
// file, and that none overlaps another. Throws kCorrupt with the cause but no remedy.
std::vector<TensorEntry> ReadSafetensorsHeader(const std::filesystem::path& path);

// ReadSafetensorsHeader in two steps, for a remote file. Fetch returns all that precedes the data,
// using `read_start`, which gives the file's first bytes. Parse takes what it returns.
std::string FetchSafetensorsHeader(const std::function<std::string(size_t bytes)>& read_start,
                                   uint64_t file_bytes, const std::string& name);
std::vector<TensorEntry> ParseSafetensorsHeader(std::string_view header, uint64_t file_bytes,
                                                const std::string& name);

// Lays out tensors in the order given, setting their offsets and sizes. Returns the bytes that come
// before the data.
std::string LayOutSafetensors(std::span<TensorEntry> tensors);

// Calls `visit` for each tensor and shard that a model.safetensors.index.json lists.
void ReadShardIndex(const std::filesystem::path& path,
                    const std::function<void(std::string_view, std::string_view)>& visit);

}  // namespace deltafin
