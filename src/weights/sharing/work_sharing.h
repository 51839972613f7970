#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "base/sizes.h"
#include "format/config/config.h"
#include "weights/sharing/balancer.h"
#include "weights/sharing/link.h"
#include "weights/sharing/partner.h"

namespace deltafin {

struct SharingOptions {
  // A link moves this in 0.2 to 0.4 ms, which is how late its end can be for the CPU's.
  size_t chunk_bytes = 8 * kMiB;
  Dice dice;
};

// The bytes of weights that passes have multiplied, and the CPU's part of them.
struct MultipliedBytes {
  uint64_t all_bytes = 0;
  uint64_t cpu_bytes = 0;
};

// Where the rows of a matrix lie for one product.
struct PlacedMatrix {
  size_t tier = 0;
  WeightView view;  // In that tier.
  // If set, the tier gets only the rows that this brings. All rows are in `in_ram`.
  Link::Ticket upload;
  WeightView in_ram;
};

// Each tier's experts that are ready to run.
using JobsByTier = std::array<std::vector<ExpertJob>, kMaxTiers>;

// Multiplies weights where they lie: on the back end, or on its partners at the same time. RAM's
// processor is called the CPU here. Inputs and outputs are the back end's. No choice of processor
// changes a bit, since all follow one arithmetic.
class WorkSharing {
 public:
  WorkSharing(const ModelConfig& config, Backend& backend, Loader& loader, SharingOptions options);

  // What the constructor allocates from one of the back end's tiers.
  static size_t BytesIn(const ModelConfig& config, const Backend& backend, const MemoryPool& pool);

  // The sizes are those of the routed layers' spine that lies in no VRAM.
  void BeginPass(size_t rows, size_t exposed_bytes, size_t overlapped_bytes);
  // Whether any partner works in this pass.
  bool is_shared() const { return is_shared_; }
  // Whether weights in the tier can be multiplied there, in this pass.
  bool WorksIn(size_t tier) const;

  // As the Balancer's, unless the pass leaves no choice. A link has the number of its GPU's tier.
  size_t ChooseLink(size_t bytes, TierBytes other_backlog_bytes = {}) const;
  size_t RowsToOffer(const MatrixShape& shape, bool is_overlapped) const;
  size_t ExpertsToUpload(size_t count, size_t bytes_each);
  bool AreLinksQuicker() const { return balancer_.AreLinksQuicker(); }
  void NoteMisses(size_t bytes) { balancer_.NoteMisses(bytes); }
  Link& link(size_t tier) { return links_[tier]; }

  // out = x matrix^T. It has waited for the upload when it returns.
  void Multiply(const PlacedMatrix& matrix, Rows x, Rows out);
  // Waits for a matrix that is wholly in tier 0 or on its way there, for the caller to multiply.
  const WeightView& Await(const PlacedMatrix& matrix);

  // As Backend::RunExperts, for the inputs that were set last.
  void SetExpertInputs(Rows inputs);
  void RunExperts(const JobsByTier& jobs, Rows out);

  const MultipliedBytes& multiplied() const { return multiplied_; }

 private:
  // Some choices of experts, numbered from 0 for a partner.
  struct ExpertRound {
    std::vector<ExpertJob> jobs;
    std::vector<uint32_t> choices;  // Their numbers in the pass.
    double bytes = 0;
  };

  size_t ram_tier() const { return partners_.size() - 1; }
  Partner& partner(size_t tier) { return *partners_[tier]; }
  std::span<float> transit() {
    return {host_transit_.floats(), host_transit_.size() / sizeof(float)};
  }
  bool HasCpu() const { return ram_tier() > 0 && WorksIn(ram_tier()); }
  size_t CutUpload(const PlacedMatrix& matrix);
  void AwaitUpload(const PlacedMatrix& matrix);
  size_t MultiplyBatch(const PlacedMatrix& matrix, Rows x, Rows out, double share_of_inputs);
  std::span<const float> Fetch(Rows x);
  std::vector<ExpertRound> CutIntoRounds(std::span<const ExpertJob> jobs) const;
  void StartRound(size_t tier, const ExpertRound& round);
  void FinishRound(size_t tier, const ExpertRound& round, Rows out);
  void Count(size_t tier, size_t bytes);

  const ModelConfig& config_;
  Backend& backend_;
  std::vector<std::unique_ptr<Partner>> partners_;  // By tier, and null where there is none.
  std::deque<Link> links_;                          // By tier, for all but RAM.
  Buffer host_inputs_;
  Buffer host_transit_;
  std::vector<uint32_t> counting_;  // 0, 1, 2 and so on: the choices of a round.
  Balancer balancer_;
  MultipliedBytes multiplied_;

  // For the pass under way.
  bool is_shared_ = false;
  Rows expert_inputs_;
  std::span<const float> fetched_expert_inputs_;
};

}  // namespace deltafin
