#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <random>
#include <string>

namespace deltafin {

// SplitMix64's output function. Hashing a counter gives random bits that can be had in any order,
// and that are the same with every standard library.
constexpr uint64_t MixBits(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

// Eight hexadecimal digits from the system's entropy, to name a store or a drive.
inline std::string MakeRandomId() { return fmt::format("{:08x}", std::random_device()()); }

// A SplitMix64 generator. One seed gives a separate sequence for each `stream`.
class RandomStream {
 public:
  RandomStream(uint64_t seed, uint64_t stream) : state_(MixBits(MixBits(seed + kStep) + stream)) {}

  uint64_t NextBits() { return MixBits(state_ += kStep); }
  // Returns a number in [0, 1).
  double NextUniform() { return static_cast<double>(NextBits() >> 11) * 0x1p-53; }

 private:
  static constexpr uint64_t kStep = 0x9E3779B97F4A7C15;
  uint64_t state_;
};

}  // namespace deltafin
