#include "draft/open_drafters.h"

#include <algorithm>

#include "base/console.h"
#include "base/fail.h"
#include "base/portable_math.h"
#include "draft/lookup.h"
#include "draft/text_bridge.h"
#include "model/drafters/dspark.h"
#include "model/drafters/qwen.h"
#include "open/open_model.h"
#include "plan/displacement.h"
#include "store/store.h"

namespace deltafin::draft {
namespace {

namespace fs = std::filesystem;

DsparkConfig Checked(DsparkConfig config, const ModelFiles& files, const ModelConfig& target) {
  const size_t least_layers = config.tap_layers.back() + 1;
  if (config.hidden != target.hidden || config.vocab != target.vocab ||
      config.target_layers.value_or(std::max(least_layers, target.layers())) != target.layers()) {
    Fail(ErrorKind::kUnsupported,
         "{} is for a model of {}{} layers, width {} and {} tokens, and this one has {}, {} and {}",
         files.name(), config.target_layers ? "" : "at least ",
         config.target_layers.value_or(least_layers), config.hidden, config.vocab, target.layers(),
         target.hidden, target.vocab);
  }
  return config;
}

// The repository that a store's companion came from. Empty for any other drafter.
std::string RepositoryOf(const fs::path& model, std::string_view name) {
  if (!IsStore(model)) return "";
  const store::Manifest manifest = store::ReadStoreManifest(store::ResolveFolder(model));
  const std::optional<size_t> companion = manifest.FindModel(name);
  if (!companion) return "";
  return manifest.models[*companion].hub.value_or(store::HubOrigin()).repository;
}

// A drafter for the other model would run without complaint, and hardly ever be right.
class ForAnotherModel final : public Error {
 public:
  ForAnotherModel(const ModelFiles& files, ModelFamily made_for, ModelFamily running)
      : Error(ErrorKind::kUsage, fmt::format("{} is a drafter for {}, and this model is {}",
                                             files.name(), NameOf(made_for), NameOf(running))) {}
};

class DsparkDrafter final : public Drafter {
 public:
  // Throws unless the DSpark weights fit `model`, which must outlive the drafter.
  DsparkDrafter(DsparkConfig config, const std::shared_ptr<const ModelFiles>& files,
                LoadedModel& model)
      : model_(model),
        dspark_(Checked(std::move(config), *files, model.config()), files, model.backend()) {
    const DsparkConfig& own = dspark_.config();
    RequireWithinScratch(
        *files, model.config().WidestRow(), dspark_.cache_shape().width,
        std::max({own.WidestInput(), own.tap_layers.size() * own.hidden, own.markov_rank}));
  }

  std::string name() const override { return "DSpark"; }
  MemoryNeed NeedToPropose(const DraftText& text) const override {
    return Need(dspark_.BytesToDraft(), *text.cache, text.tokens.size() - 1, Dspark::kBlockRows);
  }
  Proposal Propose(const DraftText& text) override {
    const Dspark::Block block = dspark_.Draft(text.tokens.back(), text.tokens.size() - 1, text.most,
                                              *text.cache, model_.model());
    Proposal proposal;
    for (size_t i = 0; i < block.tokens.size(); ++i)
      proposal.push_back({block.tokens[i], 1 / (1 + portable::Exp(-block.confidence_logits[i]))});
    return proposal;
  }

  std::span<const size_t> tap_layers() const override { return dspark_.config().tap_layers; }
  DraftCache::Shape cache_shape() const override { return dspark_.cache_shape(); }
  MemoryNeed NeedToObserve(const DraftCache& cache, size_t first, size_t rows) const override {
    return Need(dspark_.BytesToObserve(), cache, first, rows);
  }
  void Observe(Taps taps, size_t first, DraftCache& cache) override {
    dspark_.Observe(taps, first, cache);
  }

  size_t held_bytes() const override { return dspark_.held_body_bytes(); }
  // A resting DSpark goes on observing, since only K3 could fill a gap in its cache.
  void Rest() override { dspark_.UnloadBody(); }
  bool Unload() override { return dspark_.UnloadAll(); }

 private:
  MemoryNeed Need(size_t weight_bytes, const DraftCache& cache, size_t first, size_t rows) const {
    return {weight_bytes +
                cache.GrowthBytes(cache_shape(), model_.backend().pool(), first, first + rows),
            weight_bytes > 0 ? dspark_.staging_bytes() : 0};
  }

  LoadedModel& model_;
  Dspark dspark_;
};

class QwenDrafter final : public Drafter {
 public:
  // `tokenizer` is K3's. The model must outlive the drafter. Throws if the files are unusable.
  QwenDrafter(QwenConfig config, const std::shared_ptr<const ModelFiles>& files, LoadedModel& model,
              std::shared_ptr<const text::Tokenizer> tokenizer)
      : name_(fmt::format("Qwen ({})", files->name())),
        qwen_(std::move(config), files, model.backend()),
        bridge_(std::move(tokenizer),
                text::JsonTokenizer::Parse(files->ReadText("tokenizer.json"),
                                           "tokenizer.json of " + files->name())) {
    RequireWithinScratch(*files, model.config().WidestRow(), qwen_.cache_shape().width,
                         qwen_.config().WidestInput());
  }

  std::string name() const override { return name_; }
  bool supports_batching() const override { return false; }
  MemoryNeed NeedToPropose(const DraftText& text) const override {
    const size_t length = bridge_.Translate(text.tokens).size() + TextBridge::MostSteps(text.most);
    return {qwen_.BytesToRun(length), qwen_.held_bytes() == 0 ? qwen_.staging_bytes() : 0};
  }
  Proposal Propose(const DraftText& text) override {
    std::vector<TokenId> translated = bridge_.Translate(text.tokens);
    if (translated.empty()) return {};
    if (const TokenId largest = std::ranges::max(translated);
        static_cast<size_t>(largest) >= qwen_.config().vocab) {
      Fail(ErrorKind::kCorrupt, "its tokenizer has the id {}, which its model lacks", largest);
    }
    return bridge_.Continue(std::move(translated), text.most,
                            [&](std::span<const TokenId> ids) { return qwen_.NextLogits(ids); });
  }

  size_t held_bytes() const override { return qwen_.held_bytes(); }
  bool Unload() override { return qwen_.Unload(); }

 private:
  std::string name_;
  Qwen qwen_;
  TextBridge bridge_;
};

class Opener {
 public:
  Opener(LoadedModel& model, fs::path path, DraftMode mode)
      : model_(model), path_(std::move(path)), mode_(mode) {}

  bool Wants(DraftMode kind) const { return mode_ == DraftMode::kAuto || mode_ == kind; }

  // Throws if the drafter is for another model.
  void TryNamed(const fs::path& folder, Drafters& drafters) {
    try {
      drafters.push_back(Open(ModelFiles::OpenFolder(folder), ""));
    } catch (const ForAnotherModel& error) {
      Fail(error.kind(), "{}; give --draft-model one that was made for it, or leave the flag out",
           error.what());
    } catch (const std::exception& error) {
      PassOver(error);
    }
  }

  // Returns whether there was anything to open.
  bool TryInstalled(std::string_view name, Drafters& drafters) {
    try {
      std::optional<ModelFiles> files = ModelFiles::FindBeside(path_, name);
      if (!files) return false;
      drafters.push_back(Open(std::move(*files), RepositoryOf(path_, name)));
    } catch (const std::exception& error) {
      PassOver(error);
    }
    return true;
  }

 private:
  static void PassOver(const std::exception& error) {
    Notice(fmt::format("going on without this drafter: {}; --draft-model can name another",
                       error.what()));
  }

  std::unique_ptr<Drafter> Open(ModelFiles found, std::string_view repository) {
    const auto files = std::make_shared<const ModelFiles>(std::move(found));
    const std::string text = files->ReadText("config.json");
    const std::string source = "config.json of " + files->name();
    const ModelFamily running = model_.config().family;
    const ModelFamily made_for = TargetOfDrafter(text, source, repository).value_or(running);
    if (made_for != running) throw ForAnotherModel(*files, made_for, running);
    auto config = ParseDrafterConfig(text, source);
    auto* dspark = std::get_if<DsparkConfig>(&config);
    if (!Wants(dspark != nullptr ? DraftMode::kDspark : DraftMode::kQwen)) {
      Fail(ErrorKind::kInvalidInput, "{} is {}, and --draft names another", files->name(),
           dspark != nullptr ? "DSpark" : "Qwen");
    }
    if (dspark != nullptr)
      return std::make_unique<DsparkDrafter>(std::move(*dspark), files, model_);
    if (!tokenizer_)
      tokenizer_ =
          std::make_shared<const text::Tokenizer>(text::Tokenizer::Load(FindModelFiles(path_)));
    return std::make_unique<QwenDrafter>(std::get<QwenConfig>(std::move(config)), files, model_,
                                         tokenizer_);
  }

  LoadedModel& model_;
  fs::path path_;
  DraftMode mode_;
  std::shared_ptr<const text::Tokenizer> tokenizer_;
};

}  // namespace

Drafters OpenDrafters(LoadedModel& model, const fs::path& path, const DraftOptions& options) {
  Drafters drafters;
  const bool is_auto = options.mode == DraftMode::kAuto;
  // Wrong drafts would download experts that nobody needs.
  const bool is_off = options.mode == DraftMode::kOff || (is_auto && model.catalog().supply);
  if (options.model && (is_off || options.mode == DraftMode::kLookup))
    Notice("--draft-model is not used; add --draft dspark or --draft qwen");
  if (is_off) return drafters;
  Opener opener(model, path, options.mode);
  if (opener.Wants(DraftMode::kLookup)) drafters.push_back(std::make_unique<LookupDrafter>());
  if (options.mode == DraftMode::kLookup) return drafters;
  if (const std::optional<fs::path>& folder = options.model) {
    opener.TryNamed(*folder, drafters);
    return drafters;
  }

  bool has_found = false;
  for (const auto& [kind, name] : {std::pair(DraftMode::kDspark, store::kDsparkModel),
                                   {DraftMode::kQwen, store::kSmallQwenModel},
                                   {DraftMode::kQwen, store::kLargeQwenModel}}) {
    if (!opener.Wants(kind) || (!is_auto && !drafters.empty())) continue;
    has_found |= opener.TryInstalled(name, drafters);
  }
  if (!has_found && !is_auto) {
    Notice(
        fmt::format("going on without a drafter: {} has no {}; give --draft-model its folder, or "
                    "for a store from the hub give setup {}",
                    path.string(), options.mode == DraftMode::kDspark ? "DSpark" : "Qwen",
                    options.mode == DraftMode::kDspark ? "--full" : "--include-qwen"));
  }
  return drafters;
}

DraftSetting SettingOf(LoadedModel& model) {
  return {model.config().router, model.config().vocab,
          [clock = Stopwatch()] { return clock.seconds(); },
          [&model](size_t bytes) { return plan::DisplacementCost(model, bytes); }};
}

}  // namespace deltafin::draft
