#include "engine/turns.h"

#include <map>
#include <utility>

namespace deltafin {
namespace {

// How many jobs each client and each request has running.
class RunningCounts {
 public:
  explicit RunningCounts(const std::list<Job>& running) {
    for (const Job& job : running) {
      ++by_client_[job.requester().client];
      ++by_request_[job.requester().request];
    }
  }

  std::pair<size_t, size_t> Of(const Requester& requester) {
    return {by_client_[requester.client], by_request_[requester.request]};
  }

 private:
  std::map<size_t, size_t> by_client_;
  std::map<uint64_t, size_t> by_request_;
};

}  // namespace

std::list<Job>::iterator ChooseNext(std::list<Job>& waiting, const std::list<Job>& running,
                                    const std::function<bool(const Job&)>& is_eligible) {
  RunningCounts counts(running);
  auto best = waiting.end();
  for (auto job = waiting.begin(); job != waiting.end(); ++job) {
    const bool is_better =
        best == waiting.end() || counts.Of(job->requester()) < counts.Of(best->requester());
    if (is_better && is_eligible(*job)) best = job;
  }
  return best;
}

std::list<Job>::iterator ChooseToYield(std::list<Job>& running, const Requester& next) {
  RunningCounts counts(running);
  const auto [of_client, of_request] = counts.Of(next);
  auto most = running.end();
  for (auto job = running.begin(); job != running.end(); ++job) {
    const auto own = counts.Of(job->requester());
    const bool has_too_many = job->requester().client == next.client ? own.second > of_request + 1
                                                                     : own.first > of_client + 1;
    if (has_too_many && (most == running.end() || own >= counts.Of(most->requester()))) most = job;
  }
  return most;
}

void SendToBack(const Requester& served, std::list<Job>& waiting) {
  // The sort is stable, so all else keeps its order.
  const auto rank = [&](const Job& job) {
    return std::pair(job.requester().client == served.client,
                     job.requester().request == served.request);
  };
  waiting.sort([&](const Job& a, const Job& b) { return rank(a) < rank(b); });
}

}  // namespace deltafin
