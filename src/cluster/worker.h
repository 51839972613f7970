#pragma once

// A rank other than 0.

#include "cluster/expert_host.h"
#include "cluster/link.h"

namespace deltafin::cluster {

// Greets rank 0, and runs experts for it until it ends the job. Its own failures go to rank 0; it
// throws only if that is lost. The host reads through `reader`.
void RunWorker(Link& link, ExpertHost& host, const io::Reader& reader, const WeightsMark& mark);

// Tells rank 0 of the exception that is being handled, such as why the rank cannot start.
void SendCurrentFailure(Link& link);

}  // namespace deltafin::cluster
