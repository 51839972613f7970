#pragma once

// L<layer>-E<expert>.bin, in which upstream Deltafin and Argodrive DS4 keep one MXFP4 expert: the
// values and then the scales of w1, of w2 and of w3. DS4 may have recoded the scales in two bits.

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "base/bytes.h"
#include "format/schema.h"

namespace deltafin {

class ExpertFileLayout {
 public:
  explicit ExpertFileLayout(const ModelConfig& config);

  uint64_t raw_bytes() const { return raw_bytes_; }
  // Whether a file of that size is raw or recoded.
  bool Fits(uint64_t file_bytes) const;
  // Gives the expert in the order of Checkpoint::ExpertExtents. Throws kCorrupt, naming `name`.
  Bytes Decode(std::span<const std::byte> file, const std::string& name) const;
  // The SHA-256 of the raw file that Decode would turn into `expert`.
  std::string HashAsRaw(std::span<const std::byte> expert) const;

 private:
  struct Part {
    MatrixShape shape;
    size_t values = 0;  // Both are offsets in the decoded expert.
    size_t scales = 0;
  };

  std::array<Part, kExpertMatrices> parts_;  // In the file's order.
  uint64_t raw_bytes_ = 0;
  uint64_t value_bytes_ = 0;
  size_t escapes_offset_ = 0;  // Within a part's recoded scales.
};

}  // namespace deltafin
