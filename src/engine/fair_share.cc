#include "engine/fair_share.h"

#include <map>
#include <utility>

namespace deltafin {
namespace {

// How many sequences each client and each request has running.
class RunningCounts {
 public:
  explicit RunningCounts(const std::list<Sequence>& running) {
    for (const Sequence& sequence : running) {
      ++by_client_[sequence.requester().client];
      ++by_request_[sequence.requester().request];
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

std::list<Sequence>::iterator ChooseNext(std::list<Sequence>& waiting,
                                         const std::list<Sequence>& running,
                                         const std::function<bool(const Sequence&)>& is_eligible) {
  RunningCounts counts(running);
  auto best = waiting.end();
  for (auto sequence = waiting.begin(); sequence != waiting.end(); ++sequence) {
    const bool is_better =
        best == waiting.end() || counts.Of(sequence->requester()) < counts.Of(best->requester());
    if (is_better && is_eligible(*sequence)) best = sequence;
  }
  return best;
}

std::list<Sequence>::iterator ChooseToPreempt(std::list<Sequence>& running, const Requester& next) {
  RunningCounts counts(running);
  const auto [of_client, of_request] = counts.Of(next);
  auto most = running.end();
  for (auto sequence = running.begin(); sequence != running.end(); ++sequence) {
    const auto own = counts.Of(sequence->requester());
    const bool has_too_many = sequence->requester().client == next.client
                                  ? own.second > of_request + 1
                                  : own.first > of_client + 1;
    if (has_too_many && (most == running.end() || own >= counts.Of(most->requester())))
      most = sequence;
  }
  return most;
}

void SendToBack(const Requester& served, std::list<Sequence>& waiting) {
  // The sort is stable, so all else keeps its order.
  const auto rank = [&](const Sequence& sequence) {
    return std::pair(sequence.requester().client == served.client,
                     sequence.requester().request == served.request);
  };
  waiting.sort([&](const Sequence& a, const Sequence& b) { return rank(a) < rank(b); });
}

}  // namespace deltafin
