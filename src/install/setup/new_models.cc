#include "install/setup/new_models.h"

#include <algorithm>
#include <utility>

#include "base/console.h"
#include "base/fail.h"
#include "install/doctor/repair.h"
#include "install/setup/hub_inventory.h"

namespace deltafin::install {
namespace {

bool IsFrom(const store::StoredModel& model, std::string_view repository) {
  return model.hub && hub::IsSameRepository(model.hub->repository, repository);
}

// The repository of the DSpark that was made for the model, if one is known.
std::optional<std::string_view> FindDsparkFor(const store::StoredModel& model) {
  if (IsFrom(model, hub::kK3Repository)) return hub::kDsparkRepository;
  if (IsFrom(model, hub::kK31Repository)) return hub::kK31DsparkRepository;
  return std::nullopt;
}

void RequireNotOthersDspark(const store::StoredModel& model, std::string_view repository) {
  const std::optional<std::string_view> own = FindDsparkFor(model);
  if (!model.hub || !own) return;
  const std::string_view others =
      *own == hub::kDsparkRepository ? hub::kK31DsparkRepository : hub::kDsparkRepository;
  if (!hub::IsSameRepository(repository, others)) return;
  Fail(ErrorKind::kUsage, "{} was not made for {}, whose drafter is {}; name that one", repository,
       model.hub->repository, *own);
}

}  // namespace

void NewModels::AddMain() {
  if (options_.from) {
    options_.RequireFitFor(std::nullopt);
    return Add(TakeInventory(*options_.from, store::kMainModel));
  }
  const hub::RepositoryChoice choice = options_.ChooseRepository();
  options_.RequireFitFor(store::HubOrigin{choice.name, choice.revision});
  if (Client()->settings().is_offline) {
    Fail(ErrorKind::kUsage,
         "there is no store at {} yet, and HF_HUB_OFFLINE is set; unset it, or give --from the "
         "checkpoint to pack, such as a snapshot in the hub's cache",
         store_.folder.string());
  }
  Add(TakeHubInventory(Client(), choice, options_.Connections()));
}

void NewModels::AddCompanions() {
  const store::Manifest& manifest = store_.manifest;
  for (const auto& [name, choice] : options_.companions) {
    const std::optional<size_t> held = manifest.FindModel(name);
    if (!held) {
      RequireNotOthersDspark(manifest.models[store_.main_model()], choice.name);
      AddCompanion(name, choice);
    } else if (!IsFrom(manifest.models[*held], choice.name)) {
      Fail(ErrorKind::kUsage, "the store has another model by the name {}; give {} a new one", name,
           choice.name);
    }
  }
  const std::optional<std::string_view> dspark =
      FindDsparkFor(manifest.models[store_.main_model()]);
  if (!dspark || manifest.is_streamed || !manifest.share.has_spine() ||
      manifest.FindModel(store::kDsparkModel)) {
    return;
  }
  // The model runs without its drafter, so trouble with that repository should not hold it up.
  try {
    AddCompanion(std::string(store::kDsparkModel), {std::string(*dspark)});
    has_added_dspark_ = true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCancelled) throw;
    Notice(fmt::format("going on without DSpark, which a later setup adds: {}", error.what()));
  }
}

void NewModels::WithdrawDspark() {
  if (!std::exchange(has_added_dspark_, false)) return;
  store_.groups.pop_back();
  store_.manifest.models.pop_back();
  added_.pop_back();
}

std::string NewModels::ReadConfigJson() const {
  if (!added_.empty() && added_[0].model.name == store::kMainModel) return added_[0].ConfigJson();
  const store::StoredModel& model = store_.manifest.models[store_.main_model()];
  const auto config = std::ranges::find(model.files, "config.json", &ModelFile::name);
  if (config != model.files.end() && !store::IsCopySound(store_.folder, model, *config)) {
    return ReadStoredFile(store_, store_.main_model(), config - model.files.begin());
  }
  return io::ReadWholeFile(store::FindCopies(store_.folder, model) / "config.json", SIZE_MAX);
}

void NewModels::SaveCopies() const {
  for (const Inventory& inventory : added_) {
    const store::StoredModel& model = inventory.model;
    for (size_t file = 0; file < model.files.size(); ++file) {
      if (!model.files[file].copy_checksum) continue;
      SavePlainCopy(store_, model, model.files[file], inventory.copies[file]);
    }
  }
}

const std::shared_ptr<hub::HubClient>& NewModels::Client() {
  if (!client_) client_ = std::make_shared<hub::HubClient>();
  return client_;
}

void NewModels::Add(Inventory inventory) {
  const store::StoredModel& model = inventory.model;
  for (size_t i = 0; i < inventory.groups.size(); ++i) {
    const store::IndexHeader header = {store_.manifest.id,
                                       store::GroupName(model, model.groups[i])};
    store_.groups.push_back(
        {store_.manifest.models.size(), store::GroupIndex(header, inventory.groups[i])});
  }
  store_.manifest.models.push_back(model);
  inventory.groups.clear();
  added_.push_back(std::move(inventory));
}

void NewModels::AddCompanion(const std::string& name, const hub::RepositoryChoice& choice) {
  Add(TakeCompanionInventory(Client(), choice, name, store_, options_.Connections()));
}

}  // namespace deltafin::install
