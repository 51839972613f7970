#include "base/error.h"
#include "cluster/transport.h"

namespace deltafin::cluster {

std::unique_ptr<Transport> OpenMpiTransport() {
  throw Error(ErrorKind::kUnsupported,
              "mpirun has started several ranks, but this program was built without Open MPI; "
              "install its headers (libopenmpi-dev), and run "
              "`DELTAFIN_CMAKE_ARGS=-DDELTAFIN_MPI=ON scripts/build`");
}

}  // namespace deltafin::cluster
