#pragma once

#include "format/catalog.h"
#include "plan/pass_roles.h"

namespace deltafin::plan {

// How many of a layer's experts are chosen by `rows` consecutive tokens.
double ExpectDistinctExperts(const RouterShape& router, size_t rows);

// One layer's routed experts in a pass, or the busiest host's part of them.
struct ExpertWork {
  // The seconds that a processor takes for `experts` of them.
  double Run(const ProcessorSpeeds& processor, double experts) const;

  WeightLayout layout;  // Of each.
  double rows_each = 0;
  double read_s = 0;  // The drives' time for each.
  bool has_packed_scales = false;

  double count = 0;
  double reads = 0;
  double from_ram = 0;      // Those that are read, or cached in RAM, beside a GPU with VRAM.
  double kept_in_vram = 0;  // Those of them that the cache wants there, whoever multiplies them.
  double input_bytes = 0;   // Through rank 0's link.
  double output_bytes = 0;
};

ExpertWork SizeUpExperts(const Catalog& catalog, const Residency& residency, const Speeds& speeds,
                         const PassOutline& pass);

}  // namespace deltafin::plan
