#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "draft/acceptance.h"
#include "draft/cooldown.h"
#include "draft/drafter.h"
#include "draft/options.h"
#include "draft/pass_costs.h"

namespace deltafin::draft {

using Drafters = std::vector<std::unique_ptr<Drafter>>;

// What the choice of drafts needs to know of the model and the machine.
struct DraftSetting {
  RouterShape router;
  size_t vocab = 0;
  std::function<double()> now_s;
  // The share of a pass's time that it costs to hold so many bytes.
  std::function<double(size_t bytes)> cost_of_holding;
};

// Decides, for each pass, whose drafts it checks, and how many. A drafter that fails is given up,
// with a notice.
class Drafting {
 public:
  using HasRoom = std::function<bool(const MemoryNeed&)>;

  Drafting() = default;
  // At most one of the drafters may read taps.
  Drafting(Drafters drafters, const DraftOptions& options, DraftSetting setting);

  bool empty() const { return entries_.empty(); }
  // The drafts for each of the texts that decode in the next pass.
  std::vector<std::vector<TokenId>> Choose(std::span<const DraftText> texts,
                                           const HasRoom& has_room);
  // Records the time of a decode pass, and the rows that each sequence had in it.
  void RecordPass(std::span<const size_t> rows, double seconds);
  void Forget(uint64_t sequence);

  std::span<const size_t> tap_layers() const;
  DraftCache::Shape cache_shape() const;
  void Observe(Taps taps, size_t first, size_t rows, DraftCache& cache, const HasRoom& has_room);

  // Frees one drafter's memory. False if none held any.
  bool UnloadOne();

 private:
  // A proposal to be scored against what K3 writes, whether or not a pass verified it.
  struct PendingProposal {
    size_t position = 0;  // The position of its first token.
    Proposal proposal;
  };
  struct Entry {
    std::unique_ptr<Drafter> drafter;
    Acceptance acceptance;
    Cooldown cooldown;
    std::map<uint64_t, PendingProposal> pending;  // By sequence.
    bool has_failed = false;
    bool has_lacked_room = false;

    bool observes() const { return !has_failed && !drafter->tap_layers().empty(); }
  };
  struct Offer {
    Entry* entry = nullptr;
    std::vector<TokenId> drafts;
    double rate = 1;  // Tokens in the time of a plain pass.
    double cost = 1;
  };

  PassCosts& CostsOf(size_t sequences);
  static void Score(Entry& entry, const DraftText& text);
  Proposal Ask(Entry& entry, const DraftText& text, const HasRoom& has_room);
  Offer Weigh(Entry& entry, const Proposal& proposal, const PassCosts& costs) const;
  std::vector<TokenId> ChooseFor(DraftText text, size_t sequences, const HasRoom& has_room);
  static void GiveUp(Entry& entry, const std::exception& error);

  std::vector<Entry> entries_;
  bool is_forced_ = false;
  size_t width_ = 0;
  DraftSetting setting_;
  std::map<size_t, PassCosts> costs_;  // By the octave of the number of sequences.
};

}  // namespace deltafin::draft
