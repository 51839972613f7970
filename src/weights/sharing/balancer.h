#pragma once

#include <functional>
#include <vector>

#include "weights/sharing/link.h"
#include "weights/sharing/split.h"

namespace deltafin {

// Gives numbers from 0 to 1, which make every choice in place of the measured rates.
using Dice = std::function<double()>;

// Divides the weights in RAM between the CPU and the links, by the rates that they have lately had.
class Balancer {
 public:
  // The loader times the links. `dice` may be empty.
  Balancer(Loader& loader, size_t links, Dice dice);

  // The sizes are those of an average layer's spine that lies in no VRAM.
  void BeginPass(size_t rows, size_t exposed_bytes, size_t overlapped_bytes);

  // The link that would bring `bytes` soonest, after its backlog.
  size_t ChooseLink(size_t bytes, const TierBytes& backlog_bytes) const;
  // How many rows of a spine matrix a link should be offered.
  size_t RowsToOffer(const MatrixShape& shape, bool is_overlapped) const;
  // How many rows a link should keep, now that the matrix is needed and the CPU can start.
  size_t RowsToKeep(const MatrixShape& shape, size_t link, const Link::Progress& progress) const;
  // How many of a layer's `count` experts that lie in no VRAM should be uploaded.
  size_t ExpertsToUpload(size_t count, size_t bytes_each);
  // Whether a link brings an expert sooner than the CPU runs it.
  bool AreLinksQuicker() const;
  // Call it for each layer, with the size of the experts that no cache held.
  void NoteMisses(size_t bytes);

  // The CPU's rates for the pass's number of rows.
  FadingRate& spine_rate() { return cpu_rates_[size_class_].spine; }
  FadingRate& expert_rate() { return cpu_rates_[size_class_].experts; }

 private:
  struct CpuRates {
    FadingRate spine;
    FadingRate experts;
  };

  LinkShares Shares() const;

  Loader& loader_;
  size_t links_;
  Dice dice_;
  std::vector<CpuRates> cpu_rates_;  // For 1 row, 2, up to 4, up to 8 and so on.
  size_t size_class_ = 0;
  size_t exposed_bytes_ = 0;
  size_t overlapped_bytes_ = 0;
  size_t expert_bytes_ = 0;  // The last layer's.
  double missed_bytes_ = 0;  // A recent layer's, on average.
  double experts_owed_ = 0;  // What rounding has kept from the links.
};

}  // namespace deltafin
