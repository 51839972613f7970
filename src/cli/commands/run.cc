#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdio>
#include <utility>

#include "base/fail.h"
#include "base/system/machine.h"
#include "cli/files/model_path.h"
#include "cli/files/prompt.h"
#include "cli/reports/run_report.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/output.h"
#include "cli/terminal/reply_printer.h"
#include "engine/loading/ranks.h"
#include "io/files/output_file.h"
#include "open/open_model.h"

namespace deltafin::cli {
namespace {

// A prompt of token ids can run without a tokenizer.
std::optional<text::Tokenizer> LoadTokenizerIfAny(const std::filesystem::path& model,
                                                  const text::ChatRequest& chat) {
  const bool is_needed = !chat.raw || !chat.raw->text.empty() ||
                         (chat.raw->ids.empty() && !chat.raw->image_urls.empty()) ||
                         !chat.options.stop.empty();
  if (!is_needed && FindMissingTokenizerFile(FindModelFiles(model))) return std::nullopt;
  return LoadTokenizer(model);
}

// The JSON's `text`: a completion's content, or a chat reply with its markup but no stop token.
std::string RawText(const text::Tokenizer& tokenizer, const text::ChatRequest& chat,
                    const ReplyResult& result) {
  if (!chat.is_chat()) return result.reply.content;
  const bool has_stop_token = result.ending == Ending::kStop && !result.met_stop_string;
  return tokenizer.Decode(
      std::span(result.tokens).first(result.tokens.size() - (has_stop_token ? 1 : 0)));
}

// Prints the reply as it comes, as ids if there is no tokenizer, and writes the requested files.
ReplyResult Generate(Engine& engine, const text::Tokenizer* tokenizer,
                     const text::ChatRequest& chat, GenerateRequest request, const RunArgs& args) {
  std::optional<io::OutputFile> logits_file;
  std::optional<io::OutputFile> trace_file;
  if (args.logits_out) logits_file.emplace(*args.logits_out);
  if (args.router_trace) {
    request.on_route = [&file = trace_file.emplace(*args.router_trace)](
                           size_t position, size_t layer, std::span<const uint32_t> experts) {
      file.Write(fmt::format("{} {} {}\n", position, layer, fmt::join(experts, " ")));
    };
  }
  std::optional<io::TimelineFile> timeline;
  if (args.timeline) timeline.emplace(*args.timeline);
  ReplyPrinter printer;
  const char* separator = "";
  const auto on_step = [&](const ReplyStep& step) {
    if (logits_file) {
      logits_file->Write(
          {reinterpret_cast<const char*>(step.logits.data()), step.logits.size_bytes()});
      logits_file->Flush();
    }
    if (trace_file) trace_file->Flush();
    if (args.json) return;
    printer.Print(step.events);
    if (tokenizer == nullptr)
      printer.PrintAnswer(std::exchange(separator, ",") + std::to_string(step.token));
  };
  ReplyResult result = AwaitReply(engine, tokenizer, chat, std::move(request), on_step);
  if (result.error) std::rethrow_exception(result.error);
  if (timeline) timeline->Finish();
  if (!args.json) printer.Print(result.last_events);
  printer.Finish();
  return result;
}

}  // namespace

int Run(const RunArgs& args) {
  EngineOptions options = args.engine;
  if (!TakeRank(options, [&] { return FindModel(args.model); })) return 0;
  text::ChatRequest chat = ReadRequest(args.prompt);

  const Stopwatch clock;
  const std::optional<text::Tokenizer> loaded = LoadTokenizerIfAny(options.model, chat);
  const text::Tokenizer* tokenizer = loaded ? &*loaded : nullptr;
  const ImageIntake intake(options.model);
  GenerateRequest request = PrepareWithNotices(
      {.tokenizer = tokenizer, .images = intake, .overrides = args.overrides}, chat);
  RunReport report = {.prompt = PromptAsWritten(request),
                      .prompt_rows = request.prompt.size(),
                      .sampling = request.sampling,
                      .is_chat = chat.is_chat()};
  options.context = report.prompt_rows;
  options.most_requests = 1;
  Engine engine(options);
  report.load_s = clock.seconds();
  report.family = ReadFamily(options.model);

  request.cancellation = &CatchInterrupt();
  report.result = Generate(engine, tokenizer, chat, std::move(request), args);
  if (tokenizer != nullptr) report.text = RawText(*tokenizer, chat, report.result);
  report.generate_s = clock.seconds() - report.load_s;
  report.engine = engine.Stats();
  report.peak_ram_bytes = PeakResidentBytes();

  if (args.json) PrintResult(FormatAsJson(report));
  if (args.stats) std::fputs(FormatStatistics(report).c_str(), stderr);
  if (report.result.ending == Ending::kCancelled) Fail(ErrorKind::kCancelled, "interrupted");
  return 0;
}

}  // namespace deltafin::cli
