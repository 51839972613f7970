#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/token.h"
#include "model/drafters/draft_cache.h"
#include "weights/memory_plan.h"

namespace deltafin::draft {

// A text to be continued. K3 has chosen its last token, and not yet processed it.
struct DraftText {
  uint64_t sequence = 0;
  std::span<const TokenId> tokens;
  size_t most = 0;  // The most draft tokens to propose.
  DraftCache* cache = nullptr;
};

struct DraftToken {
  TokenId token = 0;
  double chance = 0;  // The drafter's estimate that K3 accepts it, given all before it.
};
using Proposal = std::vector<DraftToken>;

// K3's hidden states after each tap layer, as [rows, hidden].
using Taps = std::span<const std::span<const float>>;

// Proposes tokens for speculative decoding. It runs between passes, and cannot change the text.
class Drafter {
 public:
  virtual ~Drafter() = default;

  virtual std::string name() const = 0;
  // False if the drafter caches only one sequence at a time.
  virtual bool supports_batching() const { return true; }

  // The most that Propose would allocate.
  virtual MemoryNeed NeedToPropose(const DraftText& /*text*/) const { return {}; }
  // Returns at most `text.most` tokens, and may return none.
  virtual Proposal Propose(const DraftText& text) = 0;

  // A drafter that reads K3's hidden states overrides the next four. `first` is the position of the
  // taps' first row.
  virtual std::span<const size_t> tap_layers() const { return {}; }
  virtual DraftCache::Shape cache_shape() const { return {}; }
  virtual MemoryNeed NeedToObserve(const DraftCache& /*cache*/, size_t /*first*/,
                                   size_t /*rows*/) const {
    return {};
  }
  virtual void Observe(Taps /*taps*/, size_t /*first*/, DraftCache& /*cache*/) {}

  // The memory held only for proposing, which Rest frees.
  virtual size_t held_bytes() const { return 0; }
  virtual void Rest() { Unload(); }
  // Frees all of the drafter's memory, and returns whether it held any.
  virtual bool Unload() { return false; }
};

}  // namespace deltafin::draft
