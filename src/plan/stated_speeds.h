#pragma once

// The speeds that Deltafin's kernels should reach on hardware of which only the maker's figures are
// known. The shares of those figures are assumed from the machines in docs/benchmarks.md.

#include "plan/speeds.h"

namespace deltafin::plan {

struct StatedRates {
  double memory_bytes_s = 0;  // Of the memory that the processor works in.
  double peak_macs_s = 0;     // In F32, without matrix instructions.
  double link_bytes_s = kInstant;
};

ProcessorSpeeds SpeedsOfCpu(const StatedRates& stated);
ProcessorSpeeds SpeedsOfGpu(const StatedRates& stated);

// Gives rates that were measured without coded experts those that such a processor should have.
void AssumeCodedExperts(bool is_gpu, ProcessorSpeeds& speeds);

// What all users of a RAM with that nominal rate get together.
double AttainedRamRate(double stated_bytes_s);

}  // namespace deltafin::plan
