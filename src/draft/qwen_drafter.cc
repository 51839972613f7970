#include "draft/qwen_drafter.h"

#include "base/fail.h"

namespace deltafin::draft {

QwenDrafter::QwenDrafter(QwenConfig config, const std::shared_ptr<const ModelFiles>& files,
                         LoadedModel& model, std::shared_ptr<const text::Tokenizer> tokenizer)
    : name_(fmt::format("Qwen ({})", files->name())),
      qwen_(std::move(config), files, model.backend()),
      bridge_(std::move(tokenizer),
              text::JsonTokenizer::Parse(files->ReadText("tokenizer.json"),
                                         "tokenizer.json of " + files->name())) {
  const QwenConfig& own = qwen_.config();
  RequireWithinScratch(*files, model.config().WidestRow(), 2 * own.head_dim,
                       std::max({own.hidden, own.mlp_hidden, own.heads * own.head_dim}));
}

MemoryNeed QwenDrafter::NeedToPropose(const DraftText& text) const {
  const size_t length = bridge_.Translate(text.tokens).size() + TextBridge::MostSteps(text.most);
  return {qwen_.BytesToRun(length), qwen_.held_bytes() == 0 ? qwen_.staging_bytes() : 0};
}

Proposal QwenDrafter::Propose(const DraftText& text) {
  std::vector<TokenId> translated = bridge_.Translate(text.tokens);
  if (translated.empty()) return {};
  if (const TokenId largest = std::ranges::max(translated);
      static_cast<size_t>(largest) >= qwen_.config().vocab) {
    Fail(ErrorKind::kCorrupt, "its tokenizer has the id {}, which its model lacks", largest);
  }
  return bridge_.Continue(std::move(translated), text.most,
                          [&](std::span<const TokenId> ids) { return qwen_.NextLogits(ids); });
}

}  // namespace deltafin::draft
