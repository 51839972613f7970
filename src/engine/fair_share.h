#pragma once

// Fair-share scheduling. Clients get equal shares of a pass, and so do the requests of one client,
// however many choices each asks for.

#include <functional>
#include <list>

#include "engine/sequence.h"

namespace deltafin {

// The first eligible sequence whose client, and then whose request, has the fewest running. Returns
// end() if none is eligible.
std::list<Sequence>::iterator ChooseNext(std::list<Sequence>& waiting,
                                         const std::list<Sequence>& running,
                                         const std::function<bool(const Sequence&)>& is_eligible);

// The sequence that should give way to `next`: the youngest of a client or request that would still
// have as many running as `next`. Returns end() if there is none.
std::list<Sequence>::iterator ChooseToPreempt(std::list<Sequence>& running, const Requester& next);

// Moves the waiting sequences of a requester that was just served behind everyone else's.
void SendToBack(const Requester& served, std::list<Sequence>& waiting);

}  // namespace deltafin
