#include <exception>
#include <new>

#include "base/console.h"
#include "cli/commands/commands.h"
#include "cli/terminal/interrupt.h"
#include "io/watchdog/watchdog.h"

int main(int argc, char** argv) {
  using namespace deltafin;
  using namespace deltafin::cli;
  BlockIgnoredTerminations();
  try {
    const io::Watchdog watchdog;
    return ParseCommandLine(argc, argv)();
  } catch (const Error& error) {
    Notice(error.what());
    if (const std::optional<int> status = TerminationStatus()) return *status;
    if (error.kind() == ErrorKind::kCancelled) return kExitInterrupted;
    return error.kind() == ErrorKind::kUsage ? kExitUsage : kExitFailure;
  } catch (const std::bad_alloc&) {
    Notice("the system is out of memory; close other programs or lower --ram");
  } catch (const std::exception& error) {
    Notice(error.what());
  }
  return kExitFailure;
}
