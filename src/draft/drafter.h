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
  size_t most = 0;  // Drafts that are wanted.
  DraftCache* cache = nullptr;
};

struct Guess {
  TokenId token = 0;
  double chance = 0;  // By the drafter's own account, that K3 takes it if it takes all before.
};
using Proposal = std::vector<Guess>;

// For each tap layer, [rows, hidden].
using Taps = std::span<const std::span<const float>>;

// Guesses what K3 will write. It is used between passes, and nothing that it does can change a
// token.
class Drafter {
 public:
  virtual ~Drafter() = default;

  virtual std::string name() const = 0;
  // False if it keeps one text at a time.
  virtual bool suits_company() const { return true; }

  // The most that Propose would allocate.
  virtual MemoryNeed NeedToPropose(const DraftText& /*text*/) const { return {}; }
  // Up to `text.most` guesses, or none.
  virtual Proposal Propose(const DraftText& text) = 0;

  // For one that reads K3's running sums, of the positions from `first`.
  virtual std::span<const size_t> tap_layers() const { return {}; }
  virtual DraftCache::Shape cache_shape() const { return {}; }
  virtual MemoryNeed NeedToObserve(const DraftCache& /*cache*/, size_t /*first*/,
                                   size_t /*rows*/) const {
    return {};
  }
  virtual void Observe(Taps /*taps*/, size_t /*first*/, DraftCache& /*cache*/) {}

  // What it holds only to propose, which Rest gives back.
  virtual size_t held_bytes() const { return 0; }
  virtual void Rest() { Unload(); }
  // Gives all back, and returns whether it held any.
  virtual bool Unload() { return false; }
};

}  // namespace deltafin::draft
