#pragma once

#include <string>
#include <vector>

#include "cluster/link.h"
#include "cluster/messages.h"

namespace deltafin::cluster {

Hello MakeHello(const Catalog& catalog, const WeightsMark& mark, const Backend& backend);

struct Member {
  ExpertShare share;
  std::string device;
};

struct Membership {
  std::vector<Member> members;  // By rank.
  uint64_t fingerprint = 0;     // Covers all ranks' weights. Rank 0's, if all are equal.
  bool is_verified = true;
};

// Rank 0's check before the first pass. Awaits every Hello, and throws, naming the rank or share,
// unless all have started, have one model and version, and hold every expert between them.
Membership Handshake(Link& link, const Catalog& catalog, const Hello& own);

// Decodes a frame that rank 0 received. An error names the sender.
Message ReadFrame(const Link& link, const Frame& frame);
[[noreturn]] void FailForRank(const Link& link, size_t rank, const Failure& failure);

}  // namespace deltafin::cluster
