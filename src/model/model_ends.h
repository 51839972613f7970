#pragma once

#include <span>

#include "base/token.h"
#include "tensor/views.h"

namespace deltafin {

// What a model lends a drafter, between passes.
class ModelEnds {
 public:
  virtual ~ModelEnds() = default;
  virtual void Embed(std::span<const TokenId> tokens, Rows out) = 0;
  // Without the final norm.
  virtual void ApplyHead(Rows x, Rows logits) = 0;
};

}  // namespace deltafin
