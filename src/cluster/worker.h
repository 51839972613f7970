#pragma once

#include "cluster/expert_host.h"
#include "cluster/link.h"

namespace deltafin::cluster {

// The main loop of a rank other than 0: runs experts until rank 0 ends the MPI job. Failures are
// sent to rank 0; it throws only if rank 0 is lost. `host` reads through `reader`.
void RunWorker(Link& link, ExpertHost& host, const io::Reader& reader, const WeightsMark& mark);

// Tells rank 0 of the exception that is being handled, such as why the rank cannot start.
void SendCurrentFailure(Link& link);

}  // namespace deltafin::cluster
