#include "server/task_table.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/sizes.h"

namespace deltafin::server {
namespace {

constexpr size_t kMostAbandoned = 8;

// Shares of the pool.
constexpr double kShareToAdmit = 0.75;        // The most in use when a request is admitted.
constexpr double kShareToAddSequence = 0.25;  // The most in use when a request gets another.
constexpr double kShareToGrowFreely = 0.875;  // Above it, only replies within their part go on.
constexpr double kShareOfClient = 0.5;        // The most for one of several clients.
constexpr double kShareOfReply = 0.5;         // The most for one request's tokens.

}  // namespace

size_t TaskTable::CountUnfinished() const {
  return std::ranges::count_if(held_, [](const auto& task) { return !task->has_ended(); });
}

void TaskTable::Release(const std::shared_ptr<Task>& task) {
  held_.remove(task);
  task->Detach();
  if (task->has_ended() || task->progress().stage == api::RequestProgress::Stage::kQueued) return;
  abandoned_.push_front(task);
  if (abandoned_.size() > kMostAbandoned) ForgetOldestAbandoned();
}

std::shared_ptr<Task> TaskTable::TakeAbandoned(const std::string& digest) {
  const auto same = std::ranges::find(abandoned_, digest, &Task::digest);
  if (same == abandoned_.end()) return nullptr;
  std::shared_ptr<Task> task = *same;
  abandoned_.erase(same);
  return task;
}

void TaskTable::StopOverdue() {
  const bool do_others_wait = CountUnfinished() > 0;
  for (const std::shared_ptr<Task>& task : abandoned_) task->StopIfNobodyCame(do_others_wait);
}

void TaskTable::RequireMemory(size_t client, size_t bytes) {
  const double room = kShareToAdmit * pool_.capacity();
  if (bytes > room) {
    throw api::ApiError(
        413, fmt::format("the request needs {} while it waits, and the server has {} for "
                         "that; send less, or raise --max-request-bytes",
                         FormatBytes(bytes), FormatBytes(room)));
  }
  while (pool_.used() + bytes > room && !abandoned_.empty()) ForgetOldestAbandoned();
  size_t own_bytes = 0;
  for (const std::shared_ptr<Task>& task : held_)
    own_bytes += task->client() == client ? task->lease().bytes() : 0;
  const bool has_its_share =
      clients_ > 1 && own_bytes > 0 && own_bytes + bytes > kShareOfClient * pool_.capacity();
  if (pool_.used() + bytes <= room && !has_its_share) return;
  // What lies between these two shares is kept, in equal parts, for clients that hold nothing.
  const double kept = (kShareToGrowFreely - kShareToAdmit) * pool_.capacity() / clients_;
  if (own_bytes == 0 && bytes <= kept && pool_.used() + bytes <= pool_.capacity()) return;
  throw Busy(
      "the server holds as many prompts, images and replies as it has room for; try again later, "
      "or raise --max-request-bytes");
}

void TaskTable::ForgetOldestAbandoned() {
  abandoned_.back()->Fail({503, "nobody waits for it"});
  abandoned_.pop_back();
}

bool TaskTable::TryChargeSequence(Task& task, size_t bytes) {
  if (pool_.used() + bytes > kShareToAddSequence * pool_.capacity()) return false;
  task.lease().Grow(bytes);
  return true;
}

bool TaskTable::ChargeToken(Task& task, size_t bytes) {
  task.lease().Grow(bytes);
  task.reply_bytes() += bytes;
  const double room = pool_.capacity();
  while (pool_.used() > kShareToGrowFreely * room && !abandoned_.empty()) ForgetOldestAbandoned();
  const double own_part = (1 - kShareToGrowFreely) * room / std::max<size_t>(held_.size(), 1);
  const double most_in_use = task.reply_bytes() < own_part ? room : kShareToGrowFreely * room;
  return pool_.used() <= most_in_use && task.reply_bytes() <= kShareOfReply * room;
}

}  // namespace deltafin::server
