#pragma once

#include <span>

#include "base/token.h"
#include "tensor/views.h"

namespace deltafin {

// A model's embedding and output head, which a drafter may borrow between passes.
class ModelEnds {
 public:
  virtual ~ModelEnds() = default;
  virtual void Embed(std::span<const TokenId> tokens, Rows out) = 0;
  // Multiplies by the head, without the final norm.
  virtual void ApplyHead(Rows x, Rows logits) = 0;
};

}  // namespace deltafin
