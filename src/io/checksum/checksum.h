#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace deltafin::io {

// XXH3, 64 bits, seed 0. Stored formats depend on the values.
uint64_t Checksum(std::span<const std::byte> bytes);

inline uint64_t Checksum(std::string_view text) { return Checksum(std::as_bytes(std::span(text))); }

}  // namespace deltafin::io
