#include <fmt/format.h>

#include "base/console.h"
#include "base/sizes.h"
#include "base/system/machine.h"
#include "cli/commands/commands.h"
#include "cli/terminal/interrupt.h"

namespace deltafin::cli {

int Synth(const SynthArgs& args) {
  Progress progress("Writing random weights");
  const auto show = [&](uint64_t done, uint64_t bytes) {
    progress.Update(static_cast<double>(done) / static_cast<double>(bytes),
                    fmt::format("{} of {}", FormatBytes(done), FormatBytes(bytes)));
  };
  const uint64_t bytes =
      measure::WriteSyntheticCheckpoint(args.out, measure::SyntheticK3Config(args.size),
                                        {.seed = args.seed,
                                         .threads = UsableCores(),
                                         .cancellation = &CatchInterrupt(),
                                         .on_progress = show});
  Notice(
      fmt::format("wrote {} of random weights to {}. They have no tokenizer: run them with "
                  "--prompt-ids 1,2,3 --max-new 8 --stats",
                  FormatBytes(bytes), args.out.string()));
  return 0;
}

}  // namespace deltafin::cli
