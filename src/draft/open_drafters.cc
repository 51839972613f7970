#include "draft/open_drafters.h"

#include "base/console.h"
#include "base/fail.h"
#include "draft/dspark_drafter.h"
#include "draft/lookup.h"
#include "draft/qwen_drafter.h"
#include "open/open_model.h"
#include "plan/displacement.h"
#include "store/layout/manifest.h"

namespace deltafin::draft {
namespace {

namespace fs = std::filesystem;

class Opener {
 public:
  Opener(LoadedModel& model, fs::path path, DraftMode mode)
      : model_(model), path_(std::move(path)), mode_(mode) {}

  bool Wants(DraftMode kind) const { return mode_ == DraftMode::kAuto || mode_ == kind; }

  // Returns whether there was anything to open.
  bool Try(const std::function<std::optional<ModelFiles>()>& find, Drafters& drafters) {
    try {
      std::optional<ModelFiles> files = find();
      if (!files) return false;
      drafters.push_back(Open(std::make_shared<const ModelFiles>(std::move(*files))));
    } catch (const std::exception& error) {
      Notice(fmt::format("going on without this drafter: {}; --draft-model can name another copy",
                         error.what()));
    }
    return true;
  }

 private:
  std::unique_ptr<Drafter> Open(const std::shared_ptr<const ModelFiles>& files) {
    auto config =
        ParseDrafterConfig(files->ReadText("config.json"), "config.json of " + files->name());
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
    opener.Try([named = *folder] { return ModelFiles::OpenFolder(named); }, drafters);
    return drafters;
  }

  bool has_found = false;
  for (const auto& [kind, name] : {std::pair(DraftMode::kDspark, store::kDsparkModel),
                                   {DraftMode::kQwen, store::kSmallQwenModel},
                                   {DraftMode::kQwen, store::kLargeQwenModel}}) {
    if (!opener.Wants(kind) || (!is_auto && !drafters.empty())) continue;
    has_found |=
        opener.Try([&, wanted = name] { return ModelFiles::FindBeside(path, wanted); }, drafters);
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
