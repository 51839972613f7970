#include "plan/stated_speeds.h"

#include <algorithm>
#include <span>

namespace deltafin::plan {
namespace {

// The most that products reach of the arithmetic's peak, at each of kRowCounts.
struct PeakShares {
  Encoding encoding;
  ByRowCount shares;
};

// The Xeon's, with one thread for one row and 16 for more.
constexpr std::array<PeakShares, 4> kCpuShares = {{{Encoding::kBf16, {0.13, 0.38, 0.63, 0.63}},
                                                   {Encoding::kMxfp4, {0.25, 0.53, 0.61, 0.61}},
                                                   {Encoding::kPacked, {0.13, 0.37, 0.62, 0.62}},
                                                   {Encoding::kInt8, {0.19, 0.43, 0.62, 0.62}}}};
// The H100's, between a wide matrix and a tall one. Memory bounds its spine at one row, so those
// shares are the least that the arithmetic allows.
constexpr std::array<PeakShares, 4> kGpuShares = {{{Encoding::kBf16, {0.06, 0.22, 0.32, 0.57}},
                                                   {Encoding::kMxfp4, {0.12, 0.26, 0.38, 0.59}},
                                                   {Encoding::kPacked, {0.06, 0.17, 0.33, 0.57}},
                                                   {Encoding::kInt8, {0.09, 0.24, 0.33, 0.57}}}};

// The weights that are decoded for each multiply-add of the peak. Decoding adds 28 ps a weight to
// the products of a Zen 5 core, whose peak is 137 GMAC/s. The H100 decodes 840 coded GB/s.
constexpr double kCpuDecodingShare = 0.26;
constexpr double kGpuDecodingShare = 0.055;

// No desktop's RAM has been measured, so this one is a rule of thumb.
constexpr double kRamShare = 0.8;
// The Xeon multiplies by 137 GB/s of weights, and can read 151.
constexpr double kCpuMemoryShare = 0.9 * kRamShare;
// Of the H100's nominal 3,350 GB/s, its products read 2,100 to 2,600.
constexpr double kGpuMemoryShare = 0.75;
// Its link carries 54 GB/s of a nominal 63.
constexpr double kLinkShare = 0.86;

ProcessorSpeeds SpeedsOfProducts(const StatedRates& stated, double memory_share,
                                 std::span<const PeakShares> table) {
  ProcessorSpeeds speeds;
  for (const auto& [encoding, shares] : table) {
    const double reading_s = BytesPerWeight(encoding) / (memory_share * stated.memory_bytes_s);
    for (size_t i = 0; i < kRowCounts.size(); ++i) {
      speeds.products[encoding][i] =
          std::max(reading_s, kRowCounts[i] / (shares[i] * stated.peak_macs_s));
    }
  }
  return speeds;
}

const ByRowCount& ExpertSharesOf(std::span<const PeakShares> table) {
  return std::ranges::find(table, Encoding::kMxfp4, &PeakShares::encoding)->shares;
}

ByRowCount AddDecoding(ByRowCount plain, double decoding_s) {
  for (double& seconds : plain) seconds += decoding_s;
  return plain;
}

// A core decodes into its cache, while it would otherwise wait for the memory.
ByRowCount CodedExpertsOnCpu(const StatedRates& stated) {
  const double reading_s = BytesPerCodedWeight() / (kCpuMemoryShare * stated.memory_bytes_s);
  ByRowCount seconds;
  for (size_t i = 0; i < kRowCounts.size(); ++i) {
    const double work = kRowCounts[i] / ExpertSharesOf(kCpuShares)[i] + 1 / kCpuDecodingShare;
    seconds[i] = std::max(reading_s, work / stated.peak_macs_s);
  }
  return seconds;
}

// A GPU first decodes whole experts into its memory.
ByRowCount CodedExpertsOnGpu(const StatedRates& stated, const ByRowCount& plain) {
  const double moving_s = (BytesPerCodedWeight() + BytesPerWeight(Encoding::kMxfp4)) /
                          (kGpuMemoryShare * stated.memory_bytes_s);
  return AddDecoding(plain, std::max(moving_s, 1 / (kGpuDecodingShare * stated.peak_macs_s)));
}

}  // namespace

ProcessorSpeeds SpeedsOfCpu(const StatedRates& stated) {
  ProcessorSpeeds speeds = SpeedsOfProducts(stated, kCpuMemoryShare, kCpuShares);
  speeds.coded_experts = CodedExpertsOnCpu(stated);
  speeds.attention_macs_s = 0.4 * stated.peak_macs_s;
  speeds.call_s = 5e-6;
  speeds.new_memory_bytes_s = 40e9;
  return speeds;
}

ProcessorSpeeds SpeedsOfGpu(const StatedRates& stated) {
  ProcessorSpeeds speeds = SpeedsOfProducts(stated, kGpuMemoryShare, kGpuShares);
  speeds.coded_experts = CodedExpertsOnGpu(stated, speeds.products.at(Encoding::kMxfp4));
  speeds.attention_macs_s = 0.48 * stated.peak_macs_s;
  speeds.call_s = 5e-6;
  speeds.wait_s = 45e-6;
  speeds.upload_bytes_s = kLinkShare * stated.link_bytes_s;
  // Beside a card, readers fault the pages in side by side, and the driver only pins them.
  speeds.new_memory_bytes_s = stated.link_bytes_s < kInstant ? 25e9 : 5e9;
  return speeds;
}

void AssumeCodedExperts(bool is_gpu, ProcessorSpeeds& speeds) {
  const auto plain = speeds.products.find(Encoding::kMxfp4);
  if (plain == speeds.products.end()) return;
  const double peak_macs_s =
      speeds.PeakMacsPerSecond() / ExpertSharesOf(is_gpu ? kGpuShares : kCpuShares).back();
  const double share = is_gpu ? kGpuDecodingShare : kCpuDecodingShare;
  speeds.coded_experts = AddDecoding(plain->second, 1 / (share * peak_macs_s));
}

double AttainedRamRate(double stated_bytes_s) { return kRamShare * stated_bytes_s; }

}  // namespace deltafin::plan
