#pragma once

#include <zlib.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "support/files.h"

namespace deltafin::image {

inline std::string ImageFixture(std::string_view name) {
  return Slurp(GoldenPath("images") / name);
}

template <typename Bytes>
uint32_t Crc32(const Bytes& bytes) {
  return crc32(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

inline std::string BigEndian(size_t value, size_t bytes) {
  std::string digits;
  while (bytes-- > 0) digits += static_cast<char>(value >> (8 * bytes));
  return digits;
}

inline std::string LittleEndian(size_t value, size_t bytes) {
  const std::string digits = BigEndian(value, bytes);
  return {digits.rbegin(), digits.rend()};
}

inline std::string PngChunk(const std::string& type, const std::string& data) {
  return BigEndian(data.size(), 4) + type + data + BigEndian(Crc32(type + data), 4);
}

// A grey PNG. Each of the `rows` starts with its filter, and `chunks` come before them.
inline std::string GreyPng(size_t width, size_t height, size_t depth, const std::string& rows,
                           const std::string& chunks = "") {
  uLongf length = compressBound(rows.size());
  std::string deflated(length, '\0');
  compress(reinterpret_cast<Bytef*>(deflated.data()), &length,
           reinterpret_cast<const Bytef*>(rows.data()), rows.size());
  deflated.resize(length);
  const std::string header =
      BigEndian(width, 4) + BigEndian(height, 4) + BigEndian(depth, 1) + BigEndian(0, 4);
  return "\x89PNG\r\n\x1A\n" + PngChunk("IHDR", header) + chunks + PngChunk("IDAT", deflated) +
         PngChunk("IEND", "");
}

inline std::string WithApp1Segment(std::string jpeg, const std::string& data) {
  return jpeg.insert(2, "\xFF\xE1" + BigEndian(data.size() + 2, 2) + data);
}

}  // namespace deltafin::image
