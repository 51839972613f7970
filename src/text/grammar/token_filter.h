#pragma once

#include <span>

#include "text/grammar/value_matcher.h"
#include "text/tokenizer/tokenizer.h"

namespace deltafin::text::grammar {

// Sets to -infinity the logit of each token whose bytes `matcher` rejects. `logits` must cover
// ordinary tokens only.
void MaskByMatcher(const Tokenizer& tokenizer, const ValueMatcher& matcher,
                   std::span<float> logits);

}  // namespace deltafin::text::grammar
