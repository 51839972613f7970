#include "base/error.h"
#include "cli/commands.h"

namespace deltafin {

int BenchmarkDrivesCommand(const BenchmarkDrivesArgs& /*args*/) {
  throw Error(ErrorKind::kUnsupported, "this command is not written yet");
}

}  // namespace deltafin
