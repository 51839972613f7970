#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/images/prompt_image.h"

namespace deltafin {

// Names for the prefixes of an input, which must outlive it. They are SHA-256 digests, so that
// no prompt can be made to pass for another.
class PrefixKeys {
 public:
  explicit PrefixKeys(const SequenceInput& input);

  // The key of the first `length` tokens, in hexadecimal.
  std::string Of(size_t length) const;
  size_t size() const { return input_.tokens.size(); }

 private:
  SequenceInput input_;
  std::vector<std::string> block_starts_;  // The key of all that comes before each cache block.
};

}  // namespace deltafin
