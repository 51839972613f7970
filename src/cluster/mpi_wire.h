#pragma once

#include <memory>

#include "cluster/transport.h"

namespace deltafin::cluster {

// Loads Open MPI, and joins the job that mpirun has started. Call it at most once. Throws
// kUnsupported if the program was built without it, or the machine lacks it.
std::unique_ptr<Wire> OpenMpiWire();

}  // namespace deltafin::cluster
