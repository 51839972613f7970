#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "io/disk/disk.h"

namespace deltafin::measure {

// The sizes of K3, as released.
inline constexpr size_t kBenchmarkExpertBytes = 17'547'264;
inline constexpr size_t kBenchmarkExpertsPerLayer = 16;
inline constexpr size_t kBenchmarkLayersPerToken = 92;

struct DriveSpeed {
  std::filesystem::path folder;
  uint64_t sampled_bytes = 0;  // What the reads were picked from.
  double alone_gb_s = 0;       // With its queue kept full.
  std::optional<double> pace_gb_s;

  // The rate by which the drive is striped and judged.
  double gb_s() const { return pace_gb_s.value_or(alone_gb_s); }
};

// The rate of the fastest `drives` drives together, with one copy of each expert striped over them.
struct LadderRung {
  size_t drives = 0;
  double summed_gb_s = 0;
  double gb_s = 0;

  double share() const { return gb_s / summed_gb_s; }
  double layer_s() const { return kBenchmarkExpertsPerLayer * kBenchmarkExpertBytes / gb_s / 1e9; }
  // Tokens a second if every expert were read, and nothing else took time.
  double roof_tok_s() const { return 1 / (kBenchmarkLayersPerToken * layer_s()); }
};

struct DriveReport {
  std::vector<DriveSpeed> drives;  // In the table's order.
  std::vector<LadderRung> ladder;
  double checksum_gb_s = 0;  // On one core, from memory.
};

// Measures how much of their summed rate drives give to a layer's expert reads, at random places in
// the table's files. Writes nothing. `pace_gb_s` is as for MakePacedDisk; `progress` gets 0 to 1.
DriveReport BenchmarkDrives(const io::FileTable& table, std::span<const double> pace_gb_s,
                            const std::function<void(double)>& progress);

}  // namespace deltafin::measure
