#include "engine/fair_share.h"

#include <map>
#include <utility>

namespace deltafin {
namespace {

// Returns a function that tells how many sequences a requester's client and request have running.
auto CountRunning(const std::list<Sequence>& running) {
  std::map<uint64_t, size_t> by_client, by_request;
  for (const Sequence& sequence : running) {
    ++by_client[sequence.requester().client];
    ++by_request[sequence.requester().request];
  }
  return [by_client, by_request](const Requester& requester) mutable {
    return std::pair(by_client[requester.client], by_request[requester.request]);
  };
}

}  // namespace

std::list<Sequence>::iterator ChooseNext(std::list<Sequence>& waiting,
                                         const std::list<Sequence>& running,
                                         const std::function<bool(const Sequence&)>& is_eligible) {
  auto count = CountRunning(running);
  auto best = waiting.end();
  for (auto sequence = waiting.begin(); sequence != waiting.end(); ++sequence) {
    const bool is_better =
        best == waiting.end() || count(sequence->requester()) < count(best->requester());
    if (is_better && is_eligible(*sequence)) best = sequence;
  }
  return best;
}

std::list<Sequence>::iterator ChooseToPreempt(std::list<Sequence>& running, const Requester& next) {
  auto count = CountRunning(running);
  const auto [of_client, of_request] = count(next);
  auto most = running.end();
  for (auto sequence = running.begin(); sequence != running.end(); ++sequence) {
    const auto own = count(sequence->requester());
    const bool has_too_many = sequence->requester().client == next.client
                                  ? own.second > of_request + 1
                                  : own.first > of_client + 1;
    if (has_too_many && (most == running.end() || own >= count(most->requester()))) most = sequence;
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
