#include "base/error.h"
#include "cli/commands.h"

namespace deltafin {

int Doctor(const DoctorArgs& /*args*/) {
  throw Error(ErrorKind::kUnsupported, "this command is not written yet");
}

}  // namespace deltafin
