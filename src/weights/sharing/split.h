#pragma once

// How the weights in RAM are divided between the CPU and the GPUs' links. A GPU multiplies far
// faster than its link brings weights, so only the link's time counts.

#include <cstddef>

namespace deltafin {

// With more rows, the link is nearly idle beside the drives, and activations cost more to move than
// weights. Such a pass is the first GPU's alone.
inline constexpr size_t kMostSharedRows = 256;

// What some weights would take if the links uploaded them all, or if the CPU multiplied them all.
struct Cost {
  double link_s = 0;
  double cpu_s = 0;
};

// What one layer uses from RAM.
struct RamWork {
  Cost exposed;     // The spine that runs while the drives have nothing sure to read.
  Cost overlapped;  // The spine that runs while experts are read.
  Cost experts;
  double read_s = 0;  // What the drives take for the layer's uncached experts.
};

// The parts that are offered to the links, from 0 to 1. They are offered all of the exposed spine,
// since they can upload it while the pass waits for the drives.
struct LinkShares {
  double overlapped = 1;
  double experts = 1;
};

// Gives the links work, in RamWork's order, until they take as long as the CPU does for the rest.
//
// But experts that cost the CPU more than the spine, as coded ones do, go first. The links then
// also take whatever else they have time for while the drives read, which leaves the cores to the
// readers.
LinkShares Balance(const RamWork& work);

// The part of `unsent` that the CPU takes over, so that it ends with the link. The CPU can start
// `cpu_later_s` after the link, which is negative if it can start first.
double CpuShareOf(const Cost& unsent, double cpu_later_s);

}  // namespace deltafin
