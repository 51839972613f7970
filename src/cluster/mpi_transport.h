#pragma once

#include <memory>

#include "cluster/transport.h"

namespace deltafin::cluster {

// Loads Open MPI, and joins the MPI job that mpirun has started. Call it at most once. Throws
// kUnsupported if the program was built without it, or the machine lacks it.
std::unique_ptr<Transport> OpenMpiTransport();

}  // namespace deltafin::cluster
