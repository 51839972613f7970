#include "weights/sharing/work_sharing.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/stopwatch.h"
#include "base/timeline.h"

namespace deltafin {
namespace {

// Each buffer holds the experts' inputs of a whole pass, and at least one row of any product.
size_t BufferValues(const ModelConfig& config) {
  return std::max({kMostSharedRows * config.expert_width(), config.WidestRow(), config.vocab});
}

bool HasPartners(const Backend& backend) { return backend.ProcessorOf(1) != nullptr; }

size_t BytesOf(const ExpertJob& job) {
  if (job.coded) return job.coded.bytes;
  return job.gate.shape.bytes() + job.up.shape.bytes() + job.down.shape.bytes();
}

size_t BytesOfRows(const MatrixShape& shape, size_t rows) {
  return shape.bytes() * rows / shape.rows;
}

}  // namespace

WorkSharing::WorkSharing(const ModelConfig& config, Backend& backend, Loader& loader,
                         SharingOptions options)
    : config_(config),
      backend_(backend),
      partners_(backend.tiers().size()),
      balancer_(loader, ram_tier(), std::move(options.dice)) {
  for (size_t tier = 0; tier < ram_tier(); ++tier)
    links_.emplace_back(loader, tier, options.chunk_bytes);
  if (!HasPartners(backend)) return;

  const size_t values = BufferValues(config);
  host_inputs_ = backend.ram().Allocate(values * sizeof(float), "sharing a pass");
  host_transit_ = backend.ram().Allocate(values * sizeof(float), "sharing a pass");
  for (size_t tier = 1; tier < partners_.size(); ++tier) {
    if (Backend* processor = backend.ProcessorOf(tier))
      partners_[tier] = std::make_unique<Partner>(*processor, values);
  }
  counting_.resize(kMostSharedRows);
  std::iota(counting_.begin(), counting_.end(), 0);
}

size_t WorkSharing::BytesIn(const ModelConfig& config, const Backend& backend,
                            const MemoryPool& pool) {
  if (!HasPartners(backend)) return 0;
  size_t buffers = &pool == &backend.ram() ? 2 : 0;
  for (size_t tier = 1; const Backend* partner = backend.ProcessorOf(tier); ++tier)
    buffers += &pool == &partner->pool() ? 2 : 0;
  return buffers * pool.Footprint(BufferValues(config) * sizeof(float));
}

void WorkSharing::BeginPass(size_t rows, size_t exposed_bytes, size_t overlapped_bytes) {
  is_shared_ = HasPartners(backend_) && rows <= kMostSharedRows;
  const size_t layers = std::max<size_t>(config_.routed_layers(), 1);
  balancer_.BeginPass(rows, exposed_bytes / layers, overlapped_bytes / layers);
}

bool WorkSharing::WorksIn(size_t tier) const {
  return tier == 0 || (is_shared_ && partners_[tier] != nullptr);
}

size_t WorkSharing::ChooseLink(size_t bytes, TierBytes other_backlog_bytes) const {
  if (links_.size() == 1 || !is_shared_) return 0;
  for (size_t tier = 0; tier < links_.size(); ++tier)
    other_backlog_bytes[tier] += links_[tier].BacklogBytes();
  return balancer_.ChooseLink(bytes, other_backlog_bytes);
}

size_t WorkSharing::RowsToOffer(const MatrixShape& shape, bool is_overlapped) const {
  return HasCpu() ? balancer_.RowsToOffer(shape, is_overlapped) : shape.rows;
}

size_t WorkSharing::ExpertsToUpload(size_t count, size_t bytes_each) {
  return HasCpu() ? balancer_.ExpertsToUpload(count, bytes_each) : count;
}

void WorkSharing::Multiply(const PlacedMatrix& matrix, Rows x, Rows out) {
  const MatrixShape& shape = matrix.view.shape;
  const bool is_whole = !matrix.upload || !HasCpu() ||
                        link(matrix.tier).ProgressOf(matrix.upload).started == shape.rows;
  if (matrix.tier == 0 && is_whole) return backend_.MatMul(Await(matrix), x, out);

  const size_t most = host_inputs_.size() / sizeof(float) / std::max(shape.rows, shape.cols);
  size_t gpu_rows = 0;
  for (size_t first = 0; first < x.count; first += most) {
    const size_t count = std::min(most, x.count - first);
    gpu_rows = MultiplyBatch(matrix, x.Slice(first, count), out.Slice(first, count),
                             static_cast<double>(count) / x.count);
  }
  Count(matrix.tier, BytesOfRows(shape, gpu_rows));
  Count(ram_tier(), shape.bytes() - BytesOfRows(shape, gpu_rows));
}

const WeightView& WorkSharing::Await(const PlacedMatrix& matrix) {
  DELTAFIN_ASSERT(matrix.tier == 0);
  AwaitUpload(matrix);
  Count(0, matrix.view.shape.bytes());
  return matrix.view;
}

void WorkSharing::AwaitUpload(const PlacedMatrix& matrix) {
  if (!matrix.upload) return;
  const Link::Progress progress = link(matrix.tier).ProgressOf(matrix.upload);
  if (progress.arrived < progress.offered) backend_.Submit();
  if (const std::exception_ptr error = link(matrix.tier).Wait(matrix.upload))
    std::rethrow_exception(error);
}

// Takes from the link what the CPU can do meanwhile, and returns the rows that the GPU will have.
size_t WorkSharing::CutUpload(const PlacedMatrix& matrix) {
  const MatrixShape& shape = matrix.view.shape;
  if (!matrix.upload) return matrix.tier == ram_tier() ? 0 : shape.rows;
  if (!HasCpu()) return shape.rows;
  Link& used = link(matrix.tier);
  return used.Shorten(matrix.upload,
                      balancer_.RowsToKeep(shape, matrix.tier, used.ProgressOf(matrix.upload)));
}

// The GPU starts on the rows that have arrived, and takes the later ones once the CPU has finished.
// Returns how many it had.
size_t WorkSharing::MultiplyBatch(const PlacedMatrix& matrix, Rows x, Rows out,
                                  double share_of_inputs) {
  const MatrixShape& shape = matrix.view.shape;
  const std::span<const float> inputs = Fetch(x);
  const size_t cut = CutUpload(matrix);
  const auto start_on_gpu = [&](size_t first, size_t end) {
    if (first == end) return;
    if (matrix.tier > 0) {
      if (first == 0) partner(matrix.tier).SetInputs(inputs, x.count);
      return partner(matrix.tier).Multiply(matrix.view, first, end - first);
    }
    backend_.MatMulByHeads(matrix.view, {.first_row = first}, x, out.Columns(first, end - first));
    backend_.Submit();
  };
  const size_t arrived = matrix.upload ? link(matrix.tier).ProgressOf(matrix.upload).arrived : cut;
  start_on_gpu(0, arrived);

  if (const size_t rows = shape.rows - cut; rows > 0) {
    const Span span("shared", "spine rows:", rows);
    const Stopwatch clock;
    Partner& cpu = partner(ram_tier());
    cpu.SetInputs(inputs, x.count);
    cpu.Multiply(matrix.upload ? matrix.in_ram : matrix.view, cut, rows);
    const std::span<const float> outputs = cpu.Collect(cut, rows, transit());
    balancer_.spine_rate().Add(share_of_inputs * BytesOfRows(shape, rows), clock.seconds());
    backend_.Write(outputs, out.Columns(cut, rows));
  }

  AwaitUpload(matrix);
  start_on_gpu(arrived, cut);
  if (matrix.tier > 0 && cut > 0)
    backend_.Write(partner(matrix.tier).Collect(0, cut, transit()), out.Columns(0, cut));
  return cut;
}

std::span<const float> WorkSharing::Fetch(Rows x) {
  fetched_expert_inputs_ = {};
  const std::span<float> values(host_inputs_.floats(), x.count * x.width);
  backend_.Read(x, values);
  return values;
}

void WorkSharing::SetExpertInputs(Rows inputs) {
  expert_inputs_ = inputs;
  fetched_expert_inputs_ = {};
}

void WorkSharing::RunExperts(const JobsByTier& jobs, Rows out) {
  std::array<std::vector<ExpertRound>, kMaxTiers> rounds;
  size_t most_rounds = 0;
  for (size_t tier = 0; tier < partners_.size(); ++tier) {
    for (const ExpertJob& job : jobs[tier]) Count(tier, BytesOf(job));
    if (tier > 0) rounds[tier] = CutIntoRounds(jobs[tier]);
    most_rounds = std::max(most_rounds, rounds[tier].size());
  }
  if (most_rounds > 0 && fetched_expert_inputs_.empty())
    fetched_expert_inputs_ = Fetch(expert_inputs_);
  if (!jobs[0].empty()) {
    backend_.RunExperts(config_.activation, jobs[0], config_.router.top_k, expert_inputs_, out);
    if (most_rounds > 0) backend_.Submit();
  }

  // The CPU works within its call, so it goes between starting the GPUs and waiting for them.
  for (size_t index = 0; index < most_rounds; ++index) {
    const auto has_round = [&](size_t tier) { return index < rounds[tier].size(); };
    for (size_t tier = 1; tier < ram_tier(); ++tier) {
      if (has_round(tier)) StartRound(tier, rounds[tier][index]);
    }
    if (has_round(ram_tier())) {
      const ExpertRound& round = rounds[ram_tier()][index];
      const Span span("shared", "experts:", round.jobs.size());
      const Stopwatch clock;
      StartRound(ram_tier(), round);
      FinishRound(ram_tier(), round, out);
      balancer_.expert_rate().Add(round.bytes, clock.seconds());
    }
    for (size_t tier = 1; tier < ram_tier(); ++tier) {
      if (has_round(tier)) FinishRound(tier, rounds[tier][index], out);
    }
  }
}

// An expert has at most one choice for each row, so it always fits in a round.
std::vector<WorkSharing::ExpertRound> WorkSharing::CutIntoRounds(
    std::span<const ExpertJob> jobs) const {
  std::vector<ExpertRound> rounds;
  for (const ExpertJob& job : jobs) {
    DELTAFIN_ASSERT(job.choices.size() <= counting_.size());
    if (rounds.empty() || rounds.back().choices.size() + job.choices.size() > counting_.size())
      rounds.emplace_back();
    ExpertRound& round = rounds.back();
    round.jobs.emplace_back(job).choices =
        std::span(counting_).subspan(round.choices.size(), job.choices.size());
    round.choices.insert(round.choices.end(), job.choices.begin(), job.choices.end());
    round.bytes += BytesOf(job);
  }
  return rounds;
}

void WorkSharing::StartRound(size_t tier, const ExpertRound& round) {
  const size_t width = expert_inputs_.width;
  const std::span<float> gathered = transit().first(round.choices.size() * width);
  for (size_t row = 0; row < round.choices.size(); ++row) {
    std::copy_n(&fetched_expert_inputs_[round.choices[row] / config_.router.top_k * width], width,
                &gathered[row * width]);
  }
  partner(tier).SetInputs(gathered, round.choices.size());
  partner(tier).RunExperts(config_.activation, round.jobs);
}

void WorkSharing::FinishRound(size_t tier, const ExpertRound& round, Rows out) {
  const std::span<const float> outputs = partner(tier).Collect(0, out.width, transit());
  for (size_t row = 0; row < round.choices.size(); ++row)
    backend_.Write(outputs.subspan(row * out.width, out.width), out.Slice(round.choices[row], 1));
}

void WorkSharing::Count(size_t tier, size_t bytes) {
  if (bytes == 0) return;
  multiplied_.all_bytes += bytes;
  if (!backend_.ProcessorOf(tier)->traits().is_asynchronous) multiplied_.cpu_bytes += bytes;
}

}  // namespace deltafin
