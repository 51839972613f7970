#pragma once

#include <cstddef>

namespace deltafin::plan {

// Hosts that are alike, with equal shares of the experts.
struct Network {
  size_t hosts = 1;
  size_t homes = 1;                // Of each expert.
  double link_bytes_s = 10e9 / 8;  // Of each host, in each direction.
  double delay_s = 100e-6;         // One way.
};

// What a layer asks of all hosts.
struct LayerDemand {
  size_t experts = 0;  // That it has.
  size_t wanted = 0;
  double first_hit_rate = 0;  // On rank 0, whose memory goes to the spine first.
  double other_hit_rate = 0;
};

// Averages over layers.
struct LayerSpread {
  double most_experts = 0;  // That any one host runs,
  double most_reads = 0;    // and reads.
  double other_hosts = 0;   // That have work, besides rank 0.
  double other_share = 0;   // Of the experts, that those run.
};

// Deals random layers out as rank 0 would.
LayerSpread ExpectSpread(const Network& network, const LayerDemand& demand);

}  // namespace deltafin::plan
