#include "base/error.h"
#include "cli/commands.h"

namespace deltafin {

int Setup(const SetupArgs& /*args*/) {
  throw Error(ErrorKind::kUnsupported, "this command is not written yet");
}

}  // namespace deltafin
