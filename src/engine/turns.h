#pragma once

// Whose turn it is to run. Each client gets a like share of a pass, and so does each of its
// requests, however many answers it wants.

#include <functional>
#include <list>

#include "engine/job.h"

namespace deltafin {

// The eligible waiting job whose client, and then whose request, has the fewest running; among
// equals the first. The end if there is none.
std::list<Job>::iterator ChooseNext(std::list<Job>& waiting, const std::list<Job>& running,
                                    const std::function<bool(const Job&)>& is_eligible);

// The running job that should give its place to one of `next`: the youngest of a client or a
// request that would still have as many as `next`. The end if there is none.
std::list<Job>::iterator ChooseToYield(std::list<Job>& running, const Requester& next);

// When one of its jobs has ended, a requester's others go behind everyone else's.
void SendToBack(const Requester& served, std::list<Job>& waiting);

}  // namespace deltafin
