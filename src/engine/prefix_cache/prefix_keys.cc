#include "engine/prefix_cache/prefix_keys.h"

#include <fmt/format.h>

#include "base/error.h"
#include "compute/backend.h"
#include "format/checkpoint/digest.h"
#include "io/files/raw_values.h"

namespace deltafin {

PrefixKeys::PrefixKeys(const SequenceInput& input)
    : input_(input), block_starts_(1, std::string(input.scope)) {
  for (size_t end = kCacheBlockPositions; end < size(); end += kCacheBlockPositions) {
    block_starts_.push_back(Of(end));
  }
}

std::string PrefixKeys::Of(size_t length) const {
  DELTAFIN_ASSERT(length > 0 && length <= size());
  const size_t block = (length - 1) / kCacheBlockPositions;
  std::string bytes = block_starts_[block];
  const size_t start = block * kCacheBlockPositions;
  io::Append(bytes, input_.tokens.first(length).subspan(start));
  for (const PromptImage& image : input_.images) {
    if (image.position >= start && image.position < length)
      bytes += fmt::format("\nimage {} {}", image.position, image.digest);
  }
  return Sha256(bytes);
}

}  // namespace deltafin
