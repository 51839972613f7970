#include "engine/scheduler.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/bisect.h"
#include "base/console.h"
#include "base/sizes.h"
#include "engine/turns.h"

namespace deltafin {
namespace {

constexpr size_t kLeastPieceRows = 1024;
// A job is let in only if all could then decode this much, so that it is not put out again at once.
constexpr size_t kHeadroomTokens = 256;

size_t CountShared(const SequenceInput& a, const SequenceInput& b) {
  if (a.scope != b.scope) return 0;
  size_t shared = std::ranges::mismatch(a.tokens, b.tokens).in1 - a.tokens.begin();
  const auto [in_a, in_b] =
      std::ranges::mismatch(a.images, b.images, {}, &PromptImage::digest, &PromptImage::digest);
  if (in_a != a.images.end()) shared = std::min(shared, in_a->position);
  return in_b != b.images.end() ? std::min(shared, in_b->position) : shared;
}

}  // namespace

Scheduler::Scheduler(LoadedModel& model, Sight& sight, size_t parallel,
                     std::unique_ptr<PrefixCache> prefixes, Drafting drafting)
    : model_(model),
      sight_(sight),
      parallel_(parallel),
      prefixes_(std::move(prefixes)),
      runner_(model, std::move(drafting)) {}

// Such a pass reads nearly every expert, and a GPU hides four times the rows behind those reads.
size_t Scheduler::PieceRows(Backend& backend) {
  return kLeastPieceRows * (backend.shares_host_memory() ? 1 : 4);
}

void Scheduler::Add(Generation generation) {
  waiting_.emplace_back(next_number_++, std::move(generation), model_, prefixes_.get());
}

void Scheduler::Step(const std::function<void()>& meanwhile) {
  for (std::list<Job>* jobs : {&running_, &waiting_}) {
    for (Job& job : *jobs) {
      if (job.cancellation() != nullptr && job.cancellation()->is_requested()) job.Cancel();
    }
  }
  CloseEnded();
  Admit(meanwhile);
  if (running_.empty()) return;
  if (prefixes_) prefixes_->Trim();
  runner_.Run(PlanPass(), meanwhile);
  CloseEnded();
  // Jobs that a failed pass left unsound wait again. Going backwards keeps their order.
  for (auto job = running_.end(); job != running_.begin();) {
    const auto last = std::prev(job);
    if (last->has_sound_state()) {
      job = last;
    } else {
      Suspend(last);
    }
  }
}

void Scheduler::Suspend(std::list<Job>::iterator job) {
  job->Suspend();
  waiting_.splice(waiting_.begin(), running_, job);
}

void Scheduler::CloseEnded() {
  for (std::list<Job>* jobs : {&running_, &waiting_}) {
    for (auto next = jobs->begin(); next != jobs->end();) {
      const auto job = next++;
      if (!job->has_ended()) continue;
      std::list<Job> ended;
      ended.splice(ended.end(), *jobs, job);
      leads_.erase(job->number());
      runner_.drafting().Forget(job->number());
      if (jobs == &running_) SendToBack(job->requester(), waiting_);
      job->Close();
    }
  }
}

void Scheduler::Admit(const std::function<void()>& meanwhile) {
  const auto is_eligible = [&](const Job& job) { return !job.has_ended() && !AwaitsLeader(job); };
  while (true) {
    const auto job = ChooseNext(waiting_, running_, is_eligible);
    if (job == waiting_.end()) break;
    if (running_.size() >= parallel_ || (!running_.empty() && !HasRoomToJoin(*job))) {
      const auto yielding = ChooseToYield(running_, job->requester());
      if (yielding == running_.end() || yielding->has_ended()) break;
      Suspend(yielding);
      if (!HasRoomToJoin(*job)) continue;
    }
    running_.splice(running_.end(), waiting_, job);
    Start(*job, meanwhile);
  }
  CloseEnded();
}

void Scheduler::Start(Job& job, const std::function<void()>& meanwhile) {
  Model& model = model_.model();
  // Drafters must not keep it from its saved prefix.
  while (!model.HasRoom({}, job.GrowthBytes(job.pending_rows())) &&
         runner_.drafting().UnloadOne()) {
  }
  job.Start();
  if (!job.has_ended() && !job.unseen_images().empty()) {
    MakeRoom([&] { return model.HasRoom({}, sight_.Need(job.unseen_images())); });
    job.See(sight_, meanwhile);
  }
  if (prefixes_ && !job.has_ended()) FindFollowers(job);
}

bool Scheduler::HasRoomToJoin(const Job& job) {
  const auto growth = [](const Job& each) {
    return each.GrowthBytes(each.pending_rows() +
                            std::min(each.tokens_to_come() - 1, kHeadroomTokens));
  };
  const size_t rows = running_.size() + std::min(job.pending_rows(), kLeastPieceRows);
  return MakeRoom([&] {
    size_t bytes = growth(job);
    for (const Job& other : running_) bytes += growth(other);
    return model_.model().HasRoom({rows, running_.size() + 1},
                                  MemoryNeed{bytes} + sight_.Need(job.unseen_images()));
  });
}

bool Scheduler::AwaitsLeader(const Job& job) const {
  const auto lead = leads_.find(job.number());
  if (lead == leads_.end()) return false;
  const auto leader = std::ranges::find(running_, lead->second.leader, &Job::number);
  return leader != running_.end() && leader->computed_rows() < lead->second.length;
}

// Waiting costs the followers a pass, so it must save about a pass's worth of rows.
void Scheduler::FindFollowers(Job& leader) {
  std::multimap<size_t, uint64_t, std::greater<>> by_shared_length;
  for (const Job& job : waiting_) {
    const size_t shared = CountShared(leader.input(), job.input());
    // One that ends there needs the logits of its last token, which only the leader's last has.
    const bool needs_last_row = shared == job.tokens().size() && shared < leader.tokens().size();
    const size_t length = shared - (needs_last_row ? 1 : 0);
    if (length > leader.computed_rows() && !AwaitsLeader(job))
      by_shared_length.emplace(length, job.number());
  }
  size_t best_length = 0;
  size_t best_rows = 0;
  size_t followers = 0;
  for (const auto& [length, number] : by_shared_length) {
    const size_t rows = ++followers * (length - leader.computed_rows());
    if (rows > best_rows) std::tie(best_length, best_rows) = std::pair(length, rows);
  }
  if (best_rows < kLeastPieceRows) return;
  leader.SaveAlsoAt(best_length);
  for (const auto& [length, number] : by_shared_length) {
    if (length >= best_length) leads_[number] = {leader.number(), best_length};
  }
}

std::vector<Part> Scheduler::PlanPass() {
  std::vector<Part> parts = PlanLeastPass();
  while (!Fits(parts) && running_.size() > 1) {
    Suspend(std::prev(running_.end()));
    parts = PlanLeastPass();
  }
  std::erase_if(parts, [](const Part& part) { return !part.job->is_decoding(); });
  AddPrompts(parts);
  // Copies come last, so that they never cost a prompt another pass.
  for (Part& part : parts) {
    part.state_copies = part.job->SavePointsWithin(part.rows).size();
    while (part.state_copies > 0 && !Fits(parts)) --part.state_copies;
    EndAtUncopiedSavePoint(part);
  }
  return parts;
}

// That saves the state without a copy. It is done where it adds no pass, or others wait for it.
void Scheduler::EndAtUncopiedSavePoint(Part& part) const {
  const Job& job = *part.job;
  const size_t passes = DivideUp(job.pending_rows(), part.rows);
  for (const size_t length : job.SavePointsWithin(part.rows).subspan(part.state_copies)) {
    const bool is_awaited = std::ranges::any_of(leads_, [&](const auto& entry) {
      return entry.second.leader == job.number() && entry.second.length == length;
    });
    if (!is_awaited && DivideUp(job.tokens().size() - length, part.rows) >= passes) continue;
    part.rows = length - job.computed_rows();
    return;
  }
}

// The jobs of the oldest trial go alone, so that a failure tells something. Without one, all may.
std::vector<Job*> Scheduler::JobsForPass() {
  const auto tried =
      std::ranges::find_if(running_, [](const Job& job) { return job.trial().has_value(); });
  std::vector<Job*> jobs;
  for (Job& job : running_) {
    if (tried == running_.end() || job.trial() == tried->trial()) jobs.push_back(&job);
  }
  return jobs;
}

// A row for each job that decodes, or else for the oldest prompt.
std::vector<Part> Scheduler::PlanLeastPass() {
  const std::vector<Job*> jobs = JobsForPass();
  std::vector<Part> parts;
  for (Job* job : jobs) {
    if (job->is_decoding()) parts.push_back({job, 1});
  }
  if (parts.empty()) parts.push_back({jobs.front(), 1});
  return parts;
}

void Scheduler::AddPrompts(std::vector<Part>& parts) {
  const size_t piece_rows = parts.empty() ? SIZE_MAX : PieceRows(model_.backend());
  size_t prompt_rows = 0;
  for (Job* job : JobsForPass()) {
    if (job->is_decoding() || prompt_rows >= piece_rows) continue;
    const size_t pending = job->pending_rows();
    const size_t wanted = pending / std::max<size_t>(pending / piece_rows, 1);
    const bool is_alone = parts.empty();
    Part& part = parts.emplace_back(Part{job, wanted});
    if (Fits(parts)) {
      prompt_rows += wanted;
      continue;
    }
    const size_t rows = FindLargest(1, wanted, [&](size_t count) {
      part.rows = count;
      return Fits(parts);
    });
    part.rows = rows;
    if (!is_alone && rows < kLeastPieceRows) parts.pop_back();
    if (running_.size() == 1 && rows < pending && !std::exchange(has_told_of_pieces_, true)) {
      Notice(fmt::format(
          "the budget holds {} of the prompt's {} tokens at a time, and each pass reads "
          "the experts again; more memory would be faster",
          rows, pending));
    }
    return;
  }
}

bool Scheduler::Fits(std::span<const Part> parts) {
  return MakeRoom([&] { return runner_.HasRoom(parts); });
}

// Evicting a prefix can spare a state the copy of a block that they shared, so it asks each time.
bool Scheduler::MakeRoom(const std::function<bool()>& has_room) {
  while (!has_room()) {
    if (!FreeSomething()) return false;
  }
  return true;
}

// What is easiest to get back goes first.
bool Scheduler::FreeSomething() {
  if ((prefixes_ && prefixes_->EvictOldest()) || runner_.drafting().UnloadOne()) return true;
  return std::ranges::any_of(running_, [](Job& job) { return job.DropDraftCache(); });
}

}  // namespace deltafin
