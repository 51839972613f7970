#include "base/error.h"
#include "cli/commands.h"

namespace deltafin {

int Export(const ExportArgs& /*args*/) {
  throw Error(ErrorKind::kUnsupported, "this command is not written yet");
}

}  // namespace deltafin
