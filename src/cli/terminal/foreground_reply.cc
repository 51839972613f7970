#include "cli/terminal/foreground_reply.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/console.h"
#include "text/chat/history.h"

namespace deltafin::cli {

GenerateRequest PrepareWithNotices(const Preparation& with, text::ChatRequest& chat) {
  text::MendHistory(chat);
  NoticeSink notices;
  notices.on_left_out = [](auto paths) {
    Notice(fmt::format("not readable, and replaced by a note: {}", fmt::join(paths, ", ")));
  };
  notices.on_unenforced = [](auto paths) {
    Notice(fmt::format("left to the model, and not enforced: {}", fmt::join(paths, ", ")));
  };
  notices.on_unconstrained = [](const Error& cause) {
    Notice(fmt::format("the reply's form is asked for, but not guaranteed: {}", cause.what()));
  };
  return PrepareRequest(with, chat, notices);
}

ReplyResult AwaitReply(Engine& engine, const text::Tokenizer* tokenizer,
                       const text::ChatRequest& chat, GenerateRequest request,
                       const std::function<void(const ReplyStep&)>& on_step) {
  std::optional<Progress> progress(std::in_place, "Reading the prompt");
  request.on_prompt_progress = [&](double share, std::string_view detail) {
    if (progress) progress->Update(share, detail);
  };
  ReplySink sink;
  sink.on_step = [&](const ReplyStep& step) {
    progress.reset();
    on_step(step);
  };
  ReplyResult result;
  sink.on_end = [&](ReplyResult ended) { result = std::move(ended); };
  SubmitReply(engine, tokenizer, chat, std::move(request), std::move(sink));
  while (engine.unfinished() > 0) engine.Step();
  return result;
}

}  // namespace deltafin::cli
