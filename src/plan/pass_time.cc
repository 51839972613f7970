#include "plan/pass_time.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "weights/experts/hit_rate.h"
#include "weights/spine/ring.h"

namespace deltafin::plan {
namespace {

// While decoding, idle drives prefetch up to this share of the next layer's misses, with this
// precision.
constexpr double kPrefetchedShare = 0.5;
constexpr double kPredictionPrecision = 0.6;

// Multiply-adds for each value of KDA's state and each row: decay, recall, update and output.
constexpr double kKdaWorkPerValue = 4;

// The host waits for a GPU only to read a router's scores: the layer's own, and the prediction.
constexpr double kWaitsPerRouter = 2;

// What a message takes to be noticed and handed on, beyond the link's delay.
constexpr double kMessageS = 150e-6;

// Simulates the drives or the bus, which bring requested experts first, and otherwise the spine in
// order. All amounts are in seconds of transfer.
class Supply {
 public:
  void AddPiece(double seconds) { ends_s_.push_back(ends_s_.back() + seconds); }
  double spine_s() const { return ends_s_.back(); }

  void WantExperts(double seconds) { owed_s_ += seconds; }
  double owed_s() const { return owed_s_; }

  double WaitForPiece(size_t piece) const {
    const double left_s = ends_s_[piece + 1] - brought_s_;
    return left_s > kNegligibleSeconds ? owed_s_ + left_s : 0;
  }

  // Transfers for `seconds`. Only the spine's pieces before `reach` have buffer space.
  void Work(double seconds, size_t reach) {
    const double experts_s = std::min(seconds, owed_s_);
    const double spine_s = std::min(seconds - experts_s, ends_s_[reach] - brought_s_);
    owed_s_ -= experts_s;
    brought_s_ += spine_s;
    idle_s_ += seconds - experts_s - spine_s;
  }

  double TakeIdleTime() { return std::exchange(idle_s_, 0); }

 private:
  static constexpr double kNegligibleSeconds = 1e-9;

  std::vector<double> ends_s_ = {0};
  double brought_s_ = 0;
  double owed_s_ = 0;
  double idle_s_ = 0;
};

bool IsRecoded(const Residency::Placement& piece) {
  return piece.used.encoding != piece.stored.encoding;
}

// One layer's routed experts, or the busiest host's part of them.
struct ExpertWork {
  double count = 0;
  double compute_s = 0;
  double reads_s = 0;
  double uploads_s = 0;
  double reads = 0;
  double uploads = 0;
  double input_bytes = 0;  // Through rank 0's link.
  double output_bytes = 0;
};

class PassSimulation {
 public:
  PassSimulation(const Catalog& catalog, const Residency& residency, const Speeds& speeds,
                 const PassOutline& pass)
      : config_(catalog.config),
        residency_(residency),
        speeds_(speeds),
        pass_(pass),
        experts_(catalog.expert_count() > 0 ? SizeUpExperts(catalog) : ExpertWork()) {
    for (const Residency::Tier& tier : residency.tiers) rings_.emplace_back(tier.ring_bytes);
    for (const Residency::Placement& piece : residency.pieces) {
      drives_.AddPiece(IsRead(piece) ? piece.stored.bytes() / speeds.read_bytes_s : 0);
      bus_.AddPiece(IsUploaded(piece) ? piece.used.bytes() / speeds.upload_bytes_s : 0);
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
      if (ends_waiting && id.role != Role::kExpertsOut) RunExperts();
    }
    time_.spine_reads_s = drives_.spine_s();
    time_.expert_reads_s = config_.routed_layers() * experts_.reads_s;
    time_.uploads_s = bus_.spine_s() + config_.routed_layers() * experts_.uploads_s;
    time_.network_bytes = config_.routed_layers() * (experts_.input_bytes + experts_.output_bytes);
    time_.network_s = time_.network_bytes / speeds_.network.link_bytes_s +
                      config_.routed_layers() * RoundTripSeconds();
    return time_;
  }

 private:
  bool HasBus() const { return residency_.tiers.size() > 1; }
  bool IsAlone() const { return speeds_.network.hosts == 1; }
  double RoundTripSeconds() const {
    return IsAlone() ? 0 : 2 * (speeds_.network.delay_s + kMessageS);
  }
  bool IsRead(const Residency::Placement& piece) const { return pass_.is_first || !piece.tier; }
  bool IsUploaded(const Residency::Placement& piece) const {
    return HasBus() && (pass_.is_first || piece.tier != 0);
  }

  // The hit rate of caches that hold `experts` between them.
  double HitRate(size_t experts) const {
    if (pass_.is_first) return 0;
    const double share = std::min(1.0, static_cast<double>(experts) / config_.expert_count());
    return pass_.rows == 1 ? PredictHitRate(share) : share;
  }

  ExpertWork SizeUpExperts(const Catalog& catalog) const {
    const StoredWeights expert = catalog.LocateOrEstimateExpert(0);
    const size_t nearest = residency_.tiers.front().experts;
    const size_t in_ram = residency_.tiers.back().experts;
    ExpertWork work = {.count = ExpectDistinctExperts(config_.router, pass_.rows)};
    const double rows_each = pass_.rows * config_.router.top_k / work.count;
    const size_t cached = HasBus() ? nearest + in_ram : nearest;
    if (IsAlone()) {
      work.reads = work.count * (1 - HitRate(cached));
    } else {
      work = SpreadOverHosts(work.count, cached);
    }
    work.uploads = HasBus() ? work.count * (1 - HitRate(speeds_.network.hosts * nearest)) : 0;
    work.reads_s = work.reads * expert.stored_bytes() / speeds_.read_bytes_s;
    work.uploads_s = work.uploads * expert.layout.bytes / speeds_.upload_bytes_s;

    const Speeds& runner = speeds_.others.speeds ? *speeds_.others.speeds : speeds_;
    for (const WeightLayout::Matrix& matrix : expert.layout.matrices) {
      work.compute_s += runner.call_s + work.count * runner.Multiply(matrix.shape, rows_each);
    }
    if (pass_.is_first) {
      const double slots = in_ram + residency_.tiers.back().staging_slots;
      const double new_slots = std::min(work.count, slots / config_.routed_layers());
      work.compute_s += new_slots * expert.layout.bytes / speeds_.new_memory_bytes_s;
    }
    return work;
  }

  ExpertWork SpreadOverHosts(double wanted, size_t cached_on_first) const {
    const size_t hosts = speeds_.network.hosts;
    const LayerSpread spread = ExpectSpread(
        speeds_.network,
        {config_.router.experts, static_cast<size_t>(std::lround(wanted)),
         HitRate(hosts * cached_on_first), HitRate(hosts * speeds_.others.cached_experts)});
    const double rows_bytes = pass_.rows * config_.expert_width() * sizeof(float);
    return {.count = spread.most_experts,
            .reads = spread.most_reads,
            .input_bytes = spread.other_hosts * rows_bytes,
            .output_bytes = spread.other_share * config_.router.top_k * rows_bytes};
  }

  // The bytes of the piece that pass through the tier's ring buffer.
  size_t RingBytes(const Residency::Placement& piece, size_t tier) const {
    const bool is_ram = tier + 1 == rings_.size();
    if (!(is_ram ? IsRead(piece) : IsUploaded(piece))) return 0;
    const size_t bytes = (is_ram && IsRecoded(piece) ? piece.stored.bytes() : 0) +
                         (piece.tier != tier ? piece.used.bytes() : 0);
    return std::min(bytes, residency_.tiers[tier].ring_bytes);
  }

  void ReadAhead() {
    for (; reach_ < residency_.pieces.size(); ++reach_) {
      const Residency::Placement& piece = residency_.pieces[reach_];
      for (size_t tier = 0; tier < rings_.size(); ++tier) {
        const size_t bytes = RingBytes(piece, tier);
        if (bytes > 0 && !rings_[tier].HasRoom(bytes)) return;
      }
      for (size_t tier = 0; tier < rings_.size(); ++tier) {
        if (const size_t bytes = RingBytes(piece, tier)) rings_[tier].Take(bytes);
      }
    }
  }

  void UsePiece(size_t index) {
    const Residency::Placement& piece = residency_.pieces[index];
    ReadAhead();
    Elapse(std::max(drives_.WaitForPiece(index), bus_.WaitForPiece(index)));
    const size_t rows = piece.id.role == Role::kHead ? 1 : pass_.rows;
    const double seconds = speeds_.call_s + speeds_.Multiply(piece.used, rows) +
                           AttentionSeconds(piece.id) + ArrivalSeconds(piece) +
                           (piece.id.role == Role::kRouter ? kWaitsPerRouter * speeds_.wait_s : 0);
    time_.compute_s += seconds;
    Elapse(seconds);
    for (size_t tier = 0; tier < rings_.size(); ++tier) {
      if (RingBytes(piece, tier) > 0) rings_[tier].ReturnOldest();
    }
    ReadAhead();
  }

  // The CPU time that a piece takes on arrival: page faults and recoding.
  double ArrivalSeconds(const Residency::Placement& piece) const {
    if (!IsRead(piece)) return 0;
    const bool is_new_in_ram = piece.tier == residency_.tiers.size() - 1;
    return (is_new_in_ram ? piece.used.bytes() / speeds_.new_memory_bytes_s : 0) +
           (IsRecoded(piece) ? piece.used.rows * piece.used.cols / speeds_.recoded_weights_s : 0);
  }

  // The work of attention that uses no weights, booked with a matrix that each kind has once.
  double AttentionSeconds(TensorId id) const {
    double work_each = 0;
    if (id.role == Role::kBeta) {
      work_each = kKdaWorkPerValue * config_.kda.matrix_values();
    } else if (id.role == Role::kExpansion) {
      const MlaShape& mla = config_.mla;
      const double positions = pass_.position + (pass_.rows + 1) / 2.0;
      work_each = positions * mla.heads * (mla.cache_dim() + mla.latent_dim);
    }
    return pass_.rows * work_each / speeds_.MultiplyAddsPerSecond();
  }

  // Until the first expert runs, only as many arrive as there are staging slots.
  void AskForExperts(size_t layer) {
    double prefetched_s = 0;
    if (pass_.rows == 1 && layer > config_.dense_layers) {
      prefetched_s = kPredictionPrecision *
                     std::min(drives_.TakeIdleTime(), kPrefetchedShare * experts_.reads_s);
    }
    const double early_reads_s = experts_.reads_s * ShareWithSlots(experts_.reads);
    const double early_uploads_s = experts_.uploads_s * ShareWithSlots(experts_.uploads);
    drives_.WantExperts(std::max(0.0, early_reads_s - prefetched_s));
    bus_.WantExperts(early_uploads_s);
    late_reads_s_ = experts_.reads_s - early_reads_s;
    late_uploads_s_ = experts_.uploads_s - early_uploads_s;
  }

  // Each expert runs as it arrives, so the faster of transfer and compute shows only at the ends.
  void RunExperts() {
    drives_.WantExperts(late_reads_s_);
    bus_.WantExperts(late_uploads_s_);
    const double supply_s = std::max(drives_.owed_s(), bus_.owed_s());
    const double at_once = std::min<double>(experts_.count, StagingSlots());
    time_.compute_s += experts_.compute_s;
    drives_.TakeIdleTime();
    // Inputs go out before any other host can run, and outputs come back as they are made.
    const double link_bytes_s = speeds_.network.link_bytes_s;
    const double running_s = experts_.input_bytes / link_bytes_s +
                             std::max(experts_.compute_s, experts_.output_bytes / link_bytes_s);
    Elapse(std::max(supply_s, running_s) + std::min(supply_s, running_s) / at_once +
           RoundTripSeconds());
  }

  size_t StagingSlots() const {
    return std::min(residency_.tiers.front().staging_slots, residency_.tiers.back().staging_slots);
  }
  double ShareWithSlots(double experts) const {
    return StagingSlots() / std::max<double>(experts, StagingSlots());
  }

  void Elapse(double seconds) {
    time_.seconds += seconds;
    drives_.Work(seconds, reach_);
    bus_.Work(seconds, reach_);
  }

  const ModelConfig& config_;
  const Residency& residency_;
  const Speeds& speeds_;
  const PassOutline& pass_;
  const ExpertWork experts_;
  Supply drives_;
  Supply bus_;
  std::vector<Ring> rings_;
  size_t reach_ = 0;  // The first piece that has no buffer space yet.
  double late_reads_s_ = 0;
  double late_uploads_s_ = 0;
  PassTime time_;
};

}  // namespace

void PassTime::Add(const PassTime& other, double times) {
  for (const auto part : {&PassTime::seconds, &PassTime::compute_s, &PassTime::expert_reads_s,
                          &PassTime::spine_reads_s, &PassTime::uploads_s, &PassTime::network_s,
                          &PassTime::network_bytes}) {
    this->*part += times * other.*part;
  }
}

Limit FindLimit(const PassTime& time) {
  const double reads_s = time.expert_reads_s + time.spine_reads_s;
  if (time.network_s > std::max({time.compute_s, reads_s, time.uploads_s})) return Limit::kNetwork;
  if (time.compute_s >= std::max(reads_s, time.uploads_s)) return Limit::kCompute;
  if (time.uploads_s > reads_s) return Limit::kUploads;
  return time.spine_reads_s > time.expert_reads_s ? Limit::kSpineReads : Limit::kExpertReads;
}

// Tokens of one text choose as many experts as a power of their number would at random. The power
// is fitted to chat of 2 to 512 tokens on K3.
double ExpectDistinctExperts(const RouterShape& router, size_t rows) {
  const double power = 0.757 - 0.0065 * std::log(rows);
  const double passed_over = 1 - static_cast<double>(router.top_k) / router.experts;
  return router.experts * (1 - std::pow(passed_over, std::pow(rows, power)));
}

PassTime PredictPass(const Catalog& catalog, const Residency& residency, const Speeds& speeds,
                     const PassOutline& pass) {
  return PassSimulation(catalog, residency, speeds, pass).Run();
}

}  // namespace deltafin::plan
