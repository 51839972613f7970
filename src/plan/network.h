#pragma once

#include <cstddef>

namespace deltafin::plan {

// A cluster of identical hosts, with equal shares of the experts.
struct Network {
  size_t hosts = 1;
  size_t replicas = 1;             // Hosts that hold each expert.
  double link_bytes_s = 10e9 / 8;  // Per host, in each direction.
  double delay_s = 100e-6;         // One way.
};

// What a layer asks of all hosts.
struct LayerDemand {
  size_t experts = 0;  // All of the layer's experts.
  size_t wanted = 0;
  double first_hit_rate = 0;  // On rank 0, whose memory goes to the spine first.
  double other_hit_rate = 0;
};

// How a layer's chosen experts fall on the hosts, averaged over layers.
struct LayerSpread {
  double most_experts = 0;  // Experts that the busiest host runs.
  double most_reads = 0;    // The most experts that any one host reads.
  double other_hosts = 0;   // Hosts with work, besides rank 0.
  double other_share = 0;   // The share of the experts that those hosts run.
};

// Simulates rank 0's dispatch of layers with random routes.
LayerSpread ExpectSpread(const Network& network, const LayerDemand& demand);

}  // namespace deltafin::plan
