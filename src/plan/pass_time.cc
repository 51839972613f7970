#include "plan/pass_time.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "plan/link_offers.h"
#include "plan/supply.h"
#include "weights/experts/bulk_policy.h"
#include "weights/sharing/split.h"
#include "weights/spine/ring.h"

namespace deltafin::plan {
namespace {

// While decoding, idle drives prefetch up to this share of the next layer's misses, with this
// precision.
constexpr double kPrefetchedShare = 0.5;
constexpr double kPredictionPrecision = 0.6;

// On the H100, each value of KDA's state takes as long for a row as this many multiply-adds.
constexpr double kKdaWorkPerValue = 20;

// The host waits for a GPU to read a router's scores: the layer's own, and the prediction.
constexpr double kWaitsPerRouter = 2;

// A byte that is read crosses the memory's bus on landing, and again to be checked.
constexpr double kRamTrafficPerRead = 2;

// On the rig, copying and checking a byte takes the cores as long as this many multiply-adds. A
// real drive needs no copy, so this errs on the slow side.
constexpr double kCoreWorkPerRead = 21.5;
// Unpacking a plain expert's scales takes a Zen 5 core 85 us, which is this much for each byte.
constexpr double kUnpackingWorkPerRead = 0.5;
// The readers cannot starve the products.
constexpr double kMostReadersShare = 0.75;
// In a pass the cores multiply for this share of the rest, and else await a product's last task.
constexpr double kCoresBusyShare = 0.85;

// Uploads delay the CPU's loads long before RAM is saturated. On the H100 machine, uploads at a
// third of RAM's rate make products take a fifth longer.
constexpr double kDelayPerUploadShare = 0.6;
// A layer's norms, gates, sums and the like.
constexpr double kSmallCallsPerLayer = 30;

// What a message takes to be noticed and handed on, beyond the link's delay.
constexpr double kMessageS = 150e-6;

bool IsRecoded(const Residency::Placement& piece) {
  return piece.used.encoding != piece.stored.encoding;
}

class PassSimulation {
 public:
  PassSimulation(const Catalog& catalog, const Residency& residency, const Speeds& speeds,
                 const PassOutline& pass)
      : config_(catalog.config),
        residency_(residency),
        speeds_(speeds),
        first_(speeds.processors.front()),
        pass_(pass),
        roles_(residency, speeds, pass.rows),
        experts_(SizeUpExperts(catalog, residency, speeds, pass)),
        offers_(OfferToLinks(config_, residency, roles_, pass, experts_)),
        ram_ring_(residency.tiers.back().ring_bytes),
        vram_ring_(VramRingBytes()) {
    for (size_t index = 0; index < residency.pieces.size(); ++index) {
      const Residency::Placement& piece = residency.pieces[index];
      drives_.AddPiece(IsRead(piece) ? piece.stored.bytes() / speeds.read_bytes_s : 0);
      links_.AddPiece(UploadSeconds(offers_.shares[index] * piece.used.bytes()));
    }
  }

  PassTime Run() {
    const std::vector<Residency::Placement>& pieces = residency_.pieces;
    for (size_t index = 0; index < pieces.size(); ++index) {
      UsePiece(index);
      const TensorId id = pieces[index].id;
      if (id.layer < config_.dense_layers || id.layer == config_.layers()) continue;
      const TensorId next = pieces[index + 1].id;
      if (id.role == Role::kRouter && next != id) AskForExperts(id.layer);
      const bool ends_waiting = next.role == Role::kExpertsOut || next.layer != id.layer;
      if (ends_waiting && id.role != Role::kExpertsOut) RunExperts(id.layer);
    }
    time_.seconds = std::max(time_.seconds, pinning_s_);
    time_.spine_reads_s = drives_.spine_s();
    time_.expert_reads_s = config_.routed_layers() * experts_.reads * experts_.read_s;
    time_.uploads_s += links_.spine_s();
    time_.network_bytes = config_.routed_layers() * (experts_.input_bytes + experts_.output_bytes);
    time_.network_s = time_.network_bytes / speeds_.network.link_bytes_s +
                      config_.routed_layers() * NetworkDelaySeconds();
    return time_;
  }

 private:
  bool IsAlone() const { return speeds_.network.hosts == 1; }
  double NetworkDelaySeconds() const {
    return IsAlone() ? 0 : 2 * (speeds_.network.delay_s + kMessageS);
  }
  bool IsRead(const Residency::Placement& piece) const {
    return pass_.is_first || !roles_.TierOf(piece);
  }
  double UploadSeconds(double bytes) const { return bytes > 0 ? bytes / roles_.links_bytes_s : 0; }

  size_t VramRingBytes() const {
    size_t bytes = 0;
    for (size_t tier = 0; tier < roles_.cards; ++tier) bytes += residency_.tiers[tier].ring_bytes;
    return bytes;
  }

  // The bytes of a piece that pass through RAM's ring, and through the GPUs' rings.
  std::pair<size_t, size_t> RingBytes(size_t index) const {
    const Residency::Placement& piece = residency_.pieces[index];
    size_t in_ram = 0;
    if (IsRead(piece)) {
      in_ram = (IsRecoded(piece) ? piece.stored.bytes() : 0) +
               (piece.tier != roles_.ram_tier ? piece.used.bytes() : 0);
    }
    const bool is_uploaded = offers_.shares[index] > 0 && !roles_.IsInVram(piece);
    return {std::min(in_ram, residency_.tiers.back().ring_bytes),
            is_uploaded ? std::min(piece.used.bytes(), VramRingBytes()) : 0};
  }

  void ReadAhead() {
    for (; reach_ < residency_.pieces.size(); ++reach_) {
      const auto [in_ram, in_vram] = RingBytes(reach_);
      if (in_ram > 0 && !ram_ring_.HasRoom(in_ram)) break;
      if (in_vram > 0 && !vram_ring_.HasRoom(in_vram)) break;
      if (in_ram > 0) ram_ring_.Take(in_ram);
      if (in_vram > 0) vram_ring_.Take(in_vram);
    }
    drives_.set_reach(reach_);
    links_.set_reach(reach_);
  }

  void UsePiece(size_t index) {
    const Residency::Placement& piece = residency_.pieces[index];
    ReadAhead();
    Elapse(drives_.WaitForPiece(index));
    if (IsRead(piece)) Receive(piece);
    if (roles_.cpu != nullptr && !roles_.IsInVram(piece)) {
      MultiplyBesideCpu(index);
    } else {
      MultiplyWhole(index);
    }
    Compute(SecondsWithoutWeights(piece.id));
    time_.weight_bytes += piece.used.bytes();
    const auto [in_ram, in_vram] = RingBytes(index);
    if (in_ram > 0) ram_ring_.ReturnOldest();
    if (in_vram > 0) vram_ring_.ReturnOldest();
    ReadAhead();
  }

  void Receive(const Residency::Placement& piece) {
    if (piece.tier == roles_.ram_tier) TakeNewMemory(piece.used.bytes());
    if (IsRecoded(piece)) Compute(piece.used.rows * piece.used.cols / speeds_.recoded_weights_s);
  }

  // Beside a card, other threads fault pages in and pin them, and the pass only cannot end before
  // they do. Otherwise that takes the pass's own thread, or its cores.
  void TakeNewMemory(double bytes) {
    const double seconds = bytes / first_.new_memory_bytes_s;
    if (roles_.cards > 0) {
      pinning_s_ += seconds;
    } else {
      Compute(seconds);
    }
  }

  void MultiplyWhole(size_t index) {
    const Residency::Placement& piece = residency_.pieces[index];
    const size_t rows = RowsFor(piece.id, pass_);
    Elapse(links_.WaitForPiece(index));
    const size_t tier = roles_.IsInVram(piece) ? piece.tier.value_or(0) : 0;
    const ProcessorSpeeds& gpu = speeds_.processors[tier];
    const double seconds = gpu.call_s + gpu.Multiply(piece.used, rows);
    Compute(roles_.cards == 0 ? InBusyRam(seconds, piece.used.bytes()) : seconds);
    if (tier > 0) Compute(RoundTripSeconds(gpu, rows * (piece.used.rows + piece.used.cols)));
  }

  // The CPU takes the rows that were not offered, and of those that have not been started as many
  // as make it end with the links.
  void MultiplyBesideCpu(size_t index) {
    const Residency::Placement& piece = residency_.pieces[index];
    const size_t rows = RowsFor(piece.id, pass_);
    const Cost whole = {UploadSeconds(piece.used.bytes()), roles_.cpu->Multiply(piece.used, rows)};
    double share = 1 - offers_.shares[index];
    const double started_s =
        std::min(links_.LeftOfPiece(index), UploadSeconds(speeds_.started_upload_bytes));
    if (const double unsent_s = links_.LeftOfPiece(index) - started_s; unsent_s > 0) {
      const double unsent = unsent_s / whole.link_s;
      const double taken = CpuShareOf({unsent_s, unsent * whole.cpu_s},
                                      share * whole.cpu_s - links_.owed_s() - started_s);
      links_.Withdraw(taken * unsent_s);
      share += taken * unsent;
    }
    double cpu_s = 0;
    if (share > 0) {
      Compute(RoundTripSeconds(*roles_.cpu, rows * (share * piece.used.rows + piece.used.cols)));
      cpu_s = BookCpu(share * whole.cpu_s, share * piece.used.bytes());
      Compute(cpu_s);
    }
    Elapse(links_.WaitForPiece(index));
    Compute(std::max(0.0, first_.call_s + (1 - share) * first_.Multiply(piece.used, rows) - cpu_s));
  }

  // What it adds to hand a partner its inputs and to bring back its outputs, `values` in all.
  double RoundTripSeconds(const ProcessorSpeeds& partner, double values) const {
    return speeds_.busy_round_trip_s + first_.wait_s + first_.call_s + partner.wait_s +
           partner.call_s +
           values * sizeof(float) * (1 / first_.upload_bytes_s + 1 / partner.upload_bytes_s);
  }

  // The time of work in RAM, which must meanwhile also serve the drives and the links.
  double InBusyRam(double seconds, double bytes) const {
    if (speeds_.ram_bytes_s == kInstant) return seconds;
    const double prefetching_s =
        has_asked_ ? 0 : std::max(0.0, MostPrefetchSeconds() - drives_.idle_s());
    const double delay_s = std::min(drives_.owed_s(), speeds_.read_delay_s);  // It moves no bytes.
    const double reading_s = drives_.BacklogSeconds() - delay_s + prefetching_s;
    const double reads_bytes_s = reading_s > 0 ? kRamTrafficPerRead * speeds_.read_bytes_s : 0;
    // Each of the two either takes its rate throughout, or ends its backlog meanwhile.
    double least_s = std::numeric_limits<double>::max();
    for (const bool reads_end : {false, true}) {
      for (const bool uploads_end : {false, true}) {
        const double all_bytes = bytes + (reads_end ? reading_s * reads_bytes_s : 0) +
                                 (uploads_end ? links_.BacklogSeconds() * roles_.links_bytes_s : 0);
        const double left_bytes_s = speeds_.ram_bytes_s - (reads_end ? 0 : reads_bytes_s) -
                                    (uploads_end ? 0 : roles_.links_bytes_s);
        if (left_bytes_s > 0) least_s = std::min(least_s, all_bytes / left_bytes_s);
      }
    }
    const double uploading_s = std::min(seconds, links_.BacklogSeconds());
    seconds += kDelayPerUploadShare * uploading_s * roles_.links_bytes_s / speeds_.ram_bytes_s;
    return std::max(OnBusyCores(seconds, reading_s), least_s);
  }

  // The time of the CPU's work, if the drives have `reading_s` to do on the same cores.
  double OnBusyCores(double seconds, double reading_s) const {
    const ProcessorSpeeds& cpu = roles_.cpu != nullptr ? *roles_.cpu : first_;
    if (cpu.wait_s > 0) return seconds;  // Only a GPU is waited for.
    const double work = kCoreWorkPerRead + (experts_.has_packed_scales ? kUnpackingWorkPerRead : 0);
    const double readers_share =
        std::min(kMostReadersShare, speeds_.read_bytes_s * work / cpu.PeakMacsPerSecond());
    // The products of many rows are long enough to end together.
    if (pass_.rows <= kRowCounts[1]) seconds /= kCoresBusyShare;
    return std::min(seconds / (1 - readers_share), seconds + readers_share * reading_s);
  }

  double BookCpu(double seconds, double bytes) {
    seconds = InBusyRam(seconds, bytes);
    time_.cpu_s += seconds;
    time_.cpu_bytes += bytes;
    return seconds;
  }

  // Attention and routing, each booked with a matrix that it has once.
  double SecondsWithoutWeights(TensorId id) const {
    if (id.role == Role::kRouter) {
      return kWaitsPerRouter * first_.wait_s + kSmallCallsPerLayer * first_.call_s +
             pass_.rows * config_.router.experts * speeds_.routing_s;
    }
    if (id.role == Role::kBeta) {
      return pass_.rows * kKdaWorkPerValue * config_.kda.matrix_values() /
             first_.PeakMacsPerSecond();
    }
    return id.role == Role::kExpansion ? first_.Attend(config_.mla, pass_.position, pass_.rows) : 0;
  }

  double MostPrefetchSeconds() const {
    return pass_.rows == 1 ? kPrefetchedShare * experts_.reads * experts_.read_s : 0;
  }

  // How many experts RAM can take before they are run, beyond its staging slots.
  double RoomAhead() const {
    const bool pays = experts_.count >= BulkPolicy::kLeastShareUsed * config_.router.experts;
    return pays && pass_.bulk_slots > 0 ? pass_.bulk_slots + residency_.tiers.back().experts : 0;
  }

  // The useful part of what the drives have read for this layer while they would have idled.
  double TakeSecondsReadAhead(size_t layer) {
    const double idle_s = drives_.TakeIdleTime();
    if (pass_.rows == 1 && layer > config_.dense_layers)
      return kPredictionPrecision * std::min(idle_s, MostPrefetchSeconds());
    return experts_.count / config_.router.experts *
           std::min(idle_s, RoomAhead() * experts_.read_s);
  }

  // Until the first expert runs, only as many arrive as have room.
  void AskForExperts(size_t layer) {
    const double early_reads = std::min(experts_.reads, StagingSlots() + RoomAhead());
    const double early_uploads = std::min<double>(offers_.experts[layer], StagingSlots());
    const double early_reads_s = early_reads * experts_.read_s;
    drives_.WantExperts(std::max(0.0, early_reads_s - TakeSecondsReadAhead(layer)) +
                        std::min(experts_.reads, 1.0) * speeds_.read_delay_s);
    links_.WantExperts(UploadSeconds(early_uploads * experts_.layout.bytes));
    has_asked_ = true;
    late_reads_ = experts_.reads - early_reads;
    late_uploads_ = offers_.experts[layer] - early_uploads;
    Compute(std::min<double>(early_reads, StagingSlots()) * speeds_.request_s);
  }

  // The processors run their experts side by side.
  double ExpertsComputeSeconds(size_t layer) {
    const double bytes_each = experts_.layout.bytes;
    time_.weight_bytes += experts_.count * bytes_each;
    if (speeds_.others.speeds) return experts_.Run(*speeds_.others.speeds, experts_.count);
    if (roles_.cards == 0)
      return InBusyRam(experts_.Run(first_, experts_.count), experts_.count * bytes_each);
    const double on_cpu = experts_.from_ram - offers_.experts[layer];
    const double on_each_gpu = (experts_.count - on_cpu) / roles_.cards;
    const double values_each = 2 * experts_.rows_each * config_.expert_width();
    double seconds = experts_.Run(first_, on_each_gpu);
    for (size_t tier = 1; tier < roles_.cards; ++tier) {
      const ProcessorSpeeds& gpu = speeds_.processors[tier];
      seconds = std::max(seconds, experts_.Run(gpu, on_each_gpu) +
                                      RoundTripSeconds(gpu, on_each_gpu * values_each));
    }
    if (roles_.cpu == nullptr || on_cpu <= 0) return seconds;
    return std::max(seconds, BookCpu(experts_.Run(*roles_.cpu, on_cpu), on_cpu * bytes_each) +
                                 RoundTripSeconds(*roles_.cpu, on_cpu * values_each));
  }

  // Each expert runs as it arrives, so all but the slowest stage show only at the ends.
  void RunExperts(size_t layer) {
    if (pass_.is_first) {
      const Residency::Tier& ram = residency_.tiers.back();
      const double slots = ram.experts + ram.staging_slots + pass_.bulk_slots;
      TakeNewMemory(std::min(experts_.count, slots / config_.routed_layers()) *
                    experts_.layout.bytes);
    }
    drives_.WantExperts(late_reads_ * experts_.read_s);
    links_.WantExperts(UploadSeconds(late_uploads_ * experts_.layout.bytes));
    const double uploads_s = UploadSeconds(offers_.experts[layer] * experts_.layout.bytes);
    const double compute_s = ExpertsComputeSeconds(layer);
    time_.uploads_s += uploads_s;
    time_.compute_s += compute_s;
    has_asked_ = false;
    drives_.TakeIdleTime();
    // Inputs go out before any other host can run, and outputs come back as they are made.
    const double network_bytes_s = speeds_.network.link_bytes_s;
    const double running_s = experts_.input_bytes / network_bytes_s +
                             std::max(compute_s, experts_.output_bytes / network_bytes_s);
    const double slowest_s = std::max({drives_.owed_s(), links_.owed_s(), running_s});
    const double all_s =
        drives_.owed_s() + (drives_.owed_s() > 0 ? uploads_s : links_.owed_s()) + running_s;
    const double at_once = std::min<double>(experts_.count, StagingSlots());
    Elapse(slowest_s + (all_s - slowest_s) / at_once + NetworkDelaySeconds());
  }

  size_t StagingSlots() const {
    return std::min(residency_.tiers.front().staging_slots, residency_.tiers.back().staging_slots);
  }

  void Compute(double seconds) {
    time_.compute_s += seconds;
    Elapse(seconds);
  }

  void Elapse(double seconds) {
    time_.seconds += seconds;
    drives_.Work(seconds);
    links_.Work(seconds);
  }

  const ModelConfig& config_;
  const Residency& residency_;
  const Speeds& speeds_;
  const ProcessorSpeeds& first_;
  const PassOutline& pass_;
  const PassRoles roles_;
  const ExpertWork experts_;
  const LinkOffers offers_;
  Supply drives_;
  Supply links_;  // All that work, as one.
  Ring ram_ring_;
  Ring vram_ring_;
  size_t reach_ = 0;        // The first piece that has no buffer space yet.
  bool has_asked_ = false;  // For experts that have not run yet.
  double late_reads_ = 0;
  double late_uploads_ = 0;
  double pinning_s_ = 0;
  PassTime time_;
};

}  // namespace

void PassTime::Add(const PassTime& other, double times) {
  for (const auto part : {&PassTime::seconds, &PassTime::compute_s, &PassTime::expert_reads_s,
                          &PassTime::spine_reads_s, &PassTime::uploads_s, &PassTime::network_s,
                          &PassTime::network_bytes, &PassTime::cpu_s, &PassTime::weight_bytes,
                          &PassTime::cpu_bytes}) {
    this->*part += times * other.*part;
  }
}

Limit FindLimit(const PassTime& time) {
  const double reads_s = time.expert_reads_s + time.spine_reads_s;
  // Beside a CPU the links are kept busy, but what they cannot bring in time is not waited for.
  const double uploads_s = time.cpu_s > 0 ? 0 : time.uploads_s;
  if (time.network_s > std::max({time.compute_s, reads_s, uploads_s})) return Limit::kNetwork;
  if (time.compute_s >= std::max(reads_s, uploads_s))
    return time.cpu_s > time.compute_s / 2 ? Limit::kWeightsInRam : Limit::kCompute;
  if (uploads_s > reads_s) return Limit::kUploads;
  return time.spine_reads_s > time.expert_reads_s ? Limit::kSpineReads : Limit::kExpertReads;
}

PassTime PredictPass(const Catalog& catalog, const Residency& residency, const Speeds& speeds,
                     const PassOutline& pass) {
  return PassSimulation(catalog, residency, speeds, pass).Run();
}

}  // namespace deltafin::plan
