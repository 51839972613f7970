#include <fmt/format.h>

#include "api/batch/batch_run.h"
#include "base/console.h"
#include "base/fail.h"
#include "base/sizes.h"
#include "base/strings.h"
#include "cli/commands/commands.h"
#include "cli/files/model_path.h"
#include "cli/terminal/interrupt.h"
#include "engine/loading/ranks.h"
#include "open/open_model.h"

namespace deltafin::cli {

int Batch(const BatchArgs& args) {
  EngineOptions options = args.engine;
  if (!TakeRank(options, [&] { return FindModel(args.model); })) return 0;
  const std::vector<api::BatchLine> lines = api::ReadBatchInput(args.input);
  if (lines.empty()) Fail(ErrorKind::kInvalidInput, "{} has no requests", args.input.string());
  const text::Tokenizer tokenizer = LoadTokenizer(options.model);

  api::BatchOutput output(args.output, lines, ReadFamily(options.model));
  std::vector<const api::BatchLine*> to_run;
  api::BatchCounts counts;
  size_t bad_lines = 0;
  for (const api::BatchLine& line : lines) {
    if (line.error) {
      output.WriteError(line, *line.error);
      ++bad_lines;
    } else if (!output.HasResultOf(line)) {
      to_run.push_back(&line);
    }
  }
  if (const size_t earlier = lines.size() - bad_lines - to_run.size(); earlier > 0) {
    Notice(fmt::format("{} of {} requests already have their result", earlier, lines.size()));
  }

  std::string pace;
  if (!to_run.empty()) {
    options.most_requests = 0;
    for (const api::BatchLine* line : to_run) options.most_requests += line->answers;
    Engine engine(options);
    std::optional<std::filesystem::path> journal;
    if (output.is_resumable()) journal = std::filesystem::path(args.output) += ".partial";
    const Stopwatch clock;
    api::BatchRun run(engine, tokenizer, output, args.defaults, journal);
    CatchTermination();
    try {
      counts = run.Run(to_run, CatchInterrupt());
    } catch (const Error& error) {
      if (!journal) throw;
      Fail(error.kind(), "{}; the same command resumes the batch", error.what());
    }
    pace = fmt::format("; {} in {} and {}, up to {} at a time", Counted(counts.new_tokens, "token"),
                       FormatDuration(clock.seconds()), Counted(engine.Stats().passes, "pass"),
                       engine.parallel());
  }
  Notice(fmt::format("{} answered, {} with an error line{}", counts.answered,
                     counts.failed + bad_lines, pace));
  return 0;
}

}  // namespace deltafin::cli
