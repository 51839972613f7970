#pragma once

// Whose turn it is to run. Each client gets a like share of a pass, and so does each of its
// requests, however many answers it wants.

#include <functional>
#include <list>

#include "engine/sequence.h"

namespace deltafin {

// The eligible waiting job whose client, and then whose request, has the fewest running; among
// equals the first. The end if there is none.
std::list<Sequence>::iterator ChooseNext(std::list<Sequence>& waiting,
                                         const std::list<Sequence>& running,
                                         const std::function<bool(const Sequence&)>& is_eligible);

// The running job that should give its place to one of `next`: the youngest of a client or a
// request that would still have as many as `next`. The end if there is none.
std::list<Sequence>::iterator ChooseToYield(std::list<Sequence>& running, const Requester& next);

// When one of its jobs has ended, a requester's others go behind everyone else's.
void SendToBack(const Requester& served, std::list<Sequence>& waiting);

}  // namespace deltafin
