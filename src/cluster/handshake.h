#pragma once

// The checks that rank 0 makes of all ranks before the first pass.

#include <string>
#include <vector>

#include "cluster/link.h"
#include "cluster/messages.h"

namespace deltafin::cluster {

Greeting MakeGreeting(const Catalog& catalog, const WeightsMark& mark,
                      const Backend& backend_of_experts);

struct Member {
  ExpertShare share;
  std::string device;
};

struct Roll {
  std::vector<Member> members;  // By rank.
  std::string arithmetic;       // Of all that run experts.
  uint64_t fingerprint = 0;     // Of all ranks' weights: rank 0's, if they all have that.
  bool is_verified = true;
};

// Waits for every rank's greeting. Throws, naming the rank or the share, unless all have started,
// have one model and one arithmetic, and hold every expert between them.
Roll Handshake(Link& link, const Catalog& catalog, const Greeting& own);

// Decodes a letter to rank 0. An error names its sender.
Message ReadFrame(const Link& link, const Frame& frame);
[[noreturn]] void FailForRank(const Link& link, size_t rank, const Failure& failure);

}  // namespace deltafin::cluster
