#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>

#include "base/console.h"
#include "base/fail.h"
#include "base/system/machine.h"
#include "cli/files/model_path.h"
#include "cli/files/prompt.h"
#include "cli/reports/run_report.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/output.h"
#include "cli/terminal/reply_printer.h"
#include "engine/loading/ranks.h"
#include "engine/requests.h"
#include "io/files/output_file.h"
#include "open/open_model.h"
#include "text/chat/history.h"
#include "text/reply/reply_parser.h"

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

// Follows the tokens as they come: as a parsed reply or, with no tokenizer, as numbers.
class Transcript {
 public:
  Transcript(const std::optional<text::Tokenizer>& tokenizer, const text::ChatRequest& chat,
             bool is_shown)
      : tokenizer_(tokenizer), is_chat_(chat.is_chat()), is_shown_(is_shown) {
    if (tokenizer) parser_.emplace(*tokenizer, chat);
  }

  // Returns whether the reply goes on.
  bool Push(TokenId token) {
    if (!parser_) {
      if (is_shown_) printer_.PrintAnswer(fmt::format("{}{}", count_++ > 0 ? "," : "", token));
      return true;
    }
    text::ReplyParser& parser = *parser_;
    Show(parser.Push(token));
    return !parser.stopped();
  }

  void Finish(RunReport& report) {
    if (parser_) Show(parser_->Finish());
    printer_.Finish();
    const bool stopped = report.result.ending == Ending::kStop;
    report.finish_reason = FinishReasonOf(report.result, parser_ ? &*parser_ : nullptr);
    if (!parser_ || !tokenizer_) return;
    if (!is_chat_) {
      report.text = parser_->reply().content;
      return;
    }
    std::span<const TokenId> tokens = report.result.tokens;
    if (stopped && parser_->stop_string().empty()) tokens = tokens.first(tokens.size() - 1);
    report.text = tokenizer_->Decode(tokens);
    report.message = parser_->reply();
  }

 private:
  void Show(const std::vector<text::ReplyEvent>& events) {
    if (is_shown_) printer_.Print(events);
  }

  const std::optional<text::Tokenizer>& tokenizer_;
  bool is_chat_;
  bool is_shown_;
  std::optional<text::ReplyParser> parser_;
  ReplyPrinter printer_;
  size_t count_ = 0;
};

GenerateResult Generate(Engine& engine, GenerateRequest request, Transcript& transcript,
                        const RunArgs& args) {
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
  std::optional<Progress> progress(std::in_place, "Reading the prompt");
  request.on_prompt_progress = [&](double share, std::string_view detail) {
    if (progress) progress->Update(share, detail);
  };
  request.on_token = [&](TokenId token, std::span<const float> logits) {
    progress.reset();
    if (logits_file) {
      logits_file->Write({reinterpret_cast<const char*>(logits.data()), logits.size_bytes()});
      logits_file->Flush();
    }
    if (trace_file) trace_file->Flush();
    return transcript.Push(token);
  };
  GenerateResult result = engine.Generate(std::move(request));
  if (timeline) timeline->Finish();
  return result;
}

}  // namespace

int Run(const RunArgs& args) {
  EngineOptions options = args.engine;
  if (!TakeRank(options, [&] { return FindModel(args.model); })) return 0;
  text::ChatRequest chat = ReadRequest(args.prompt);
  Override(chat.options, args.overrides);
  text::MendHistory(chat);
  const ImageIntake intake(options.model);
  intake.ReplaceUnreadable(chat);

  const Stopwatch clock;
  const std::optional<text::Tokenizer> tokenizer = LoadTokenizerIfAny(options.model, chat);
  GenerateRequest request = MakeGenerateRequest(tokenizer ? &*tokenizer : nullptr, intake, chat,
                                                Unenforceable::kIsOnlyAskedFor);
  RunReport report = {.prompt = PromptAsWritten(request),
                      .prompt_rows = request.prompt.size(),
                      .sampling = request.sampling};
  options.context = report.prompt_rows;
  options.most_requests = 1;
  Engine engine(options);
  report.load_s = clock.seconds();

  Transcript transcript(tokenizer, chat, !args.json);
  request.cancellation = &CatchInterrupt();
  report.result = Generate(engine, std::move(request), transcript, args);
  transcript.Finish(report);
  report.generate_s = clock.seconds() - report.load_s;
  report.engine = engine.Stats();
  report.peak_ram_bytes = PeakResidentBytes();

  if (args.json) PrintResult(FormatAsJson(report));
  if (args.stats) std::fputs(FormatStatistics(report).c_str(), stderr);
  if (report.result.ending == Ending::kCancelled) Fail(ErrorKind::kCancelled, "interrupted");
  return 0;
}

}  // namespace deltafin::cli
