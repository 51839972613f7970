#include "cluster/cluster.h"

#include <algorithm>
#include <utility>

#include "base/activity.h"
#include "cluster/own_part.h"

namespace deltafin::cluster {
namespace {

// How soon a cancellation is seen while other ranks are awaited.
constexpr double kLookIntervalS = 0.05;

}  // namespace

Cluster::Cluster(std::shared_ptr<Link> link, Leader leader)
    : link_(std::move(link)),
      leader_(std::move(leader)),
      config_(leader_.experts.catalog().config),
      roll_(Handshake(*link_, leader_.experts.catalog(),
                      MakeGreeting(leader_.experts.catalog(), leader_.mark,
                                   leader_.host ? leader_.host->backend() : leader_.backend))),
      costs_(link_->ranks()),
      readiness_(link_->ranks(), std::vector<Readiness>(config_.expert_count())),
      counts_(link_->ranks()) {}

void Cluster::Run(const ExpertCall& call) {
  try {
    RunLayer(call);
  } catch (...) {
    CallOffLayer();
    throw;
  }
}

void Cluster::ShareHeat() {
  const SavedUses saved = {own_experts().heat().AllUses()};
  for (size_t rank = 1; rank < link_->ranks(); ++rank) Send(rank, saved);
}

std::vector<Cluster::RankStats> Cluster::Stats() const {
  std::vector<RankStats> stats(link_->ranks());
  for (size_t rank = 0; rank < stats.size(); ++rank) {
    stats[rank] = {link_->HostOf(rank), roll_.members[rank], counts_[rank],
                   link_->TrafficWith(rank)};
  }
  return stats;
}

// Experts keep the order in which they first come, so that the likeliest guesses are spread evenly.
Cluster::Parts Cluster::Divide(size_t layer, std::span<const uint32_t> routes) const {
  std::vector<size_t> rows(config_.router.experts);
  std::vector<uint32_t> experts;
  for (const uint32_t expert : routes) {
    if (rows[expert]++ == 0) experts.push_back(expert);
  }
  std::vector<ExpertTask> tasks(experts.size());
  for (size_t index = 0; index < experts.size(); ++index) {
    const size_t number = config_.ExpertNumber(layer, experts[index]);
    tasks[index].rows = rows[experts[index]];
    for (size_t rank = 0; rank < link_->ranks(); ++rank) {
      if (roll_.members[rank].share.Holds(number))
        tasks[index].homes.push_back({rank, readiness_[rank][number]});
    }
  }
  const std::vector<size_t> ranks = Dispatch(tasks, costs_.Costs());
  Parts parts(link_->ranks());
  for (size_t index = 0; index < experts.size(); ++index) {
    parts[ranks[index]].push_back(config_.ExpertNumber(layer, experts[index]));
  }
  for (std::vector<uint32_t>& part : parts) std::ranges::sort(part);
  return parts;
}

void Cluster::RunLayer(const ExpertCall& call) {
  const Parts parts = Divide(call.layer, call.routes);
  placed_ = 0;
  Order order = {
      call.layer, {call.routes.begin(), call.routes.end()}, {call.runs.begin(), call.runs.end()}};
  for (size_t rank = 1; rank < link_->ranks(); ++rank) {
    order.own = parts[rank];
    Send(rank, order);
    awaited_.push_back(rank);
  }
  RunOwn(call, parts);
  const ScopedActivity waiting(Activity::kAwaitingDrives);
  while (!awaited_.empty()) {
    if (call.cancellation != nullptr) call.cancellation->ThrowIfRequested();
    Collect(call, kLookIntervalS);
  }
  DELTAFIN_ASSERT(placed_ == call.routes.size());
}

// The other ranks get their guesses and inputs from within, once rank 0's own reads have begun.
void Cluster::RunOwn(const ExpertCall& call, const Parts& parts) {
  ExpertHost* const host = leader_.host.get();
  const std::span<float> host_inputs =
      host != nullptr ? host->MakeRoomForInputs(call.inputs.count) : std::span<float>();
  Guesses guesses;
  bool has_guessed = false;
  ExpertCall own = call;
  own.guesses = [&] {
    if (std::exchange(has_guessed, true)) return guesses.routes;
    if (call.guesses) guesses.routes = call.guesses();
    Parts guessed = Divide(call.layer + 1, guesses.routes);
    for (size_t rank = 1; rank < link_->ranks(); ++rank)
      Send(rank, Guesses{guesses.routes, guessed[rank]});
    guesses.own = std::move(guessed[0]);
    return guesses.routes;
  };
  own.make_inputs = [&] {
    own.guesses();
    if (call.make_inputs) call.make_inputs();
    SendInputs(call.inputs, parts);
    if (host != nullptr) leader_.backend.Read(call.inputs, host_inputs);
  };
  own.is_own = [&](size_t number) {
    return std::ranges::binary_search(parts[0], number) ||
           std::ranges::binary_search(guesses.own, number);
  };
  own.run_jobs = [&](std::span<const ExpertJob> jobs) {
    if (host != nullptr) {
      host->RunJobs(jobs, [&](const Outputs& outputs) { Place(call, outputs); });
    } else {
      leader_.backend.RunExperts(config_.activation, jobs, config_.router.top_k, call.inputs,
                                 call.outputs);
      for (const ExpertJob& job : jobs) placed_ += job.choices.size();
    }
    while (Collect(call, 0)) {
    }
  };
  Learn(0, call.layer, RunOwnPart(own_experts(), leader_.reader, own));
}

void Cluster::SendInputs(Rows inputs, const Parts& parts) {
  std::vector<size_t> ranks;
  for (size_t rank = 1; rank < parts.size(); ++rank) {
    if (!parts[rank].empty()) ranks.push_back(rank);
  }
  if (ranks.empty()) return;
  const size_t step = RowsPerMessage(inputs.width);
  std::vector<float> values;
  for (size_t first = 0; first < inputs.count; first += step) {
    const Rows rows = inputs.Slice(first, std::min(step, inputs.count - first));
    values.resize(rows.count * rows.width);
    leader_.backend.Read(rows, values);
    link_->Send(ranks, Encode(Inputs{values}));
  }
}

// Takes in one message, and returns whether one came.
bool Cluster::Collect(const ExpertCall& call, double wait_s) {
  const std::optional<Frame> frame = link_->Receive(wait_s);
  if (!frame) return false;
  const Message message = ReadFrame(*link_, *frame);
  if (const auto* outputs = std::get_if<Outputs>(&message)) {
    Place(call, *outputs);
    return true;
  }
  std::erase(awaited_, frame->from);
  if (const auto* failure = std::get_if<Failure>(&message))
    FailForRank(*link_, frame->from, *failure);
  Learn(frame->from, call.layer, std::get<Report>(message));
  return true;
}

void Cluster::Place(const ExpertCall& call, const Outputs& outputs) {
  const size_t width = call.outputs.width;
  DELTAFIN_ASSERT(outputs.values.size() == outputs.choices.size() * width);
  for (size_t row = 0; row < outputs.choices.size(); ++row) {
    DELTAFIN_ASSERT(outputs.choices[row] < call.outputs.count);
    leader_.backend.Write(outputs.values.subspan(row * width, width),
                          call.outputs.Slice(outputs.choices[row], 1));
  }
  placed_ += outputs.choices.size();
}

void Cluster::Learn(size_t rank, size_t layer, const Report& report) {
  const size_t experts = config_.router.experts;
  DELTAFIN_ASSERT(report.readiness.size() == Report::kLayersAhead * experts);
  for (size_t ahead = 0; ahead < Report::kLayersAhead; ++ahead) {
    const size_t first = config_.ExpertNumber(RoutedLayerAfter(config_, layer, ahead + 1), 0);
    std::copy_n(&report.readiness[ahead * experts], experts, &readiness_[rank][first]);
  }
  costs_.Learn(rank, report);
  counts_[rank] = report.counts;
}

// Afterwards no answer to this layer is still to come, which the next would take for its own.
void Cluster::CallOffLayer() {
  link_->Send(awaited_, Encode(CallOff()));
  while (!awaited_.empty()) {
    const std::optional<Frame> frame = link_->Receive(kLookIntervalS);
    if (frame && !std::holds_alternative<Outputs>(ReadFrame(*link_, *frame)))
      std::erase(awaited_, frame->from);
  }
}

void Cluster::Send(size_t rank, const Message& message) {
  link_->Send({&rank, 1}, Encode(message));
}

}  // namespace deltafin::cluster
