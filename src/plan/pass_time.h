#pragma once

#include <cstddef>

#include "format/catalog.h"
#include "plan/speeds.h"
#include "weights/residency.h"

namespace deltafin::plan {

struct PassOutline {
  size_t rows = 1;
  size_t position = 0;  // Of the first row.
  // The first pass after loading reads the whole spine and finds the caches empty.
  bool is_first = false;
};

// What takes time in a pass. The parts overlap, so they can add up to more than the whole.
struct PassTime {
  double seconds = 0;
  double compute_s = 0;
  double expert_reads_s = 0;  // With several hosts, the busiest of each layer counts.
  double spine_reads_s = 0;
  double uploads_s = 0;
  double network_s = 0;
  double network_bytes = 0;  // To and from rank 0.

  void Add(const PassTime& other, double times);
};

enum class Limit { kCompute, kExpertReads, kSpineReads, kUploads, kNetwork };
// The bottleneck: the processor, the drives (by their larger load), the bus or the network.
Limit FindLimit(const PassTime& time);

// How many of a layer's experts are chosen by `rows` consecutive tokens.
double ExpectDistinctExperts(const RouterShape& router, size_t rows);

// Simulates a pass, piece by piece of the spine, with reads and uploads overlapping the arithmetic.
PassTime PredictPass(const Catalog& catalog, const Residency& residency, const Speeds& speeds,
                     const PassOutline& pass);

}  // namespace deltafin::plan
