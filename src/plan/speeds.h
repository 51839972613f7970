#pragma once

#include <array>
#include <cstddef>
#include <limits>
#include <map>
#include <optional>
#include <vector>

#include "format/catalog.h"
#include "plan/network.h"
#include "tensor/layer_shapes.h"
#include "tensor/matrix.h"

namespace deltafin::plan {

// The rate of what a machine never has to do.
inline constexpr double kInstant = std::numeric_limits<double>::infinity();

// A product of one row is bound by memory. A CPU's arithmetic is at full speed with 64 rows, and a
// GPU's with hundreds.
inline constexpr std::array<size_t, 4> kRowCounts = {1, 8, 64, 512};
using ByRowCount = std::array<double, kRowCounts.size()>;

double BytesPerWeight(Encoding encoding);
double BytesPerCodedWeight();

// How fast a CPU or a GPU works.
struct ProcessorSpeeds {
  // Seconds for each weight of a product. MXFP4's are those of whole experts.
  std::map<Encoding, ByRowCount> products;
  std::optional<ByRowCount> coded_experts;  // The same, with their decoding.
  double attention_macs_s = kInstant;
  // The multiply-adds a second of sparse attention's scores, with the time of choosing from them.
  // Unless it was measured, it is taken to be attention's.
  std::optional<double> indexer_macs_s;
  double call_s = 0;  // The fixed cost of a call: the time of the smallest product.
  double wait_s = 0;  // What it adds to wait for a GPU's result.
  double upload_bytes_s = kInstant;
  double new_memory_bytes_s = kInstant;  // Taking RAM from the system for it.

  // The seconds that a product takes, beyond call_s. Throws kUsage if its encoding has no rates.
  double Multiply(const MatrixShape& weights, double rows) const;
  // The same for an expert's three products, and its decoding if it is coded.
  double RunExpert(const WeightLayout& expert, double rows) const;
  // The same for one layer's attention, with any indexer, of rows from `position` on.
  double Attend(const MlaShape& shape, size_t position, size_t rows) const;
  // The best rates of any product: in multiply-adds, and in bytes of weights.
  double PeakMacsPerSecond() const;
  double PeakBytesPerSecond() const;
};

// Each host but rank 0. They hold no spine, and their drives are as fast as rank 0's.
struct OtherHosts {
  size_t cached_experts = 0;
  std::optional<ProcessorSpeeds> speeds;  // Set if their device is not rank 0's.
};

// How fast a machine does each part of a pass.
struct Speeds {
  // Of the processor in each tier. RAM has none if its weights must be uploaded.
  std::vector<ProcessorSpeeds> processors;
  double ram_bytes_s = kInstant;        // What processors, links and drives can move together.
  double recoded_weights_s = kInstant;  // Converting the stored spine to its resident encoding.
  double read_bytes_s = kInstant;       // All drives together.
  double read_delay_s = 0;              // What a layer's reads take beyond their bytes.
  double routing_s = 0;                 // The host's time for each of a router's scores.
  double request_s = 0;                 // The pass's thread queues one expert's read.
  double busy_round_trip_s =
      0;  // What cold caches and a busy driver add to a partner's round trip.
  double started_upload_bytes = 0;  // What a busy link has under way, which the CPU cannot take.
  Network network;
  OtherHosts others;
};

}  // namespace deltafin::plan
