#include "install/warming.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <span>
#include <sstream>

#include "base/console.h"
#include "base/fail.h"
#include "base/strings.h"
#include "base/system/user_folders.h"
#include "install/setup/download.h"
#include "install/setup/space_plan.h"
#include "store/drives/placement.h"
#include "text/text_file.h"
#include "weights/experts/heat_file.h"

namespace deltafin::install {
namespace {

namespace fs = std::filesystem;

// Gives nothing if the line has anything but numbers.
std::optional<std::vector<size_t>> ParseNumbers(const std::string& line) {
  std::vector<size_t> numbers;
  std::istringstream words(line);
  for (std::string word; words >> word;) {
    if (!ParseInteger(word, numbers.emplace_back())) return std::nullopt;
  }
  return numbers;
}

void AddTrace(const fs::path& path, const ModelConfig& config, std::vector<uint64_t>& uses) {
  std::string text = text::ReadTextFile(path);
  if (text.empty()) Notice(fmt::format("the trace {} is empty", path.string()));
  std::ranges::replace(text, '\r', '\n');
  std::istringstream lines(text);
  size_t line_number = 0;
  for (std::string line; std::getline(lines, line);) {
    const auto require = [&](bool holds, std::string_view fault) {
      if (holds) return;
      Fail(ErrorKind::kInvalidInput,
           "line {} of {} {}; give --trace what --router-trace wrote for it", line_number,
           path.string(), fault);
    };
    ++line_number;
    const auto parsed = ParseNumbers(line.substr(0, line.find('#')));
    if (parsed && parsed->empty()) continue;
    const std::vector<size_t> numbers = parsed.value_or(std::vector<size_t>());
    require(numbers.size() > 2, "is not a position, a layer and the model's experts");
    const size_t layer = numbers[1];
    require(layer >= config.dense_layers && layer < config.layers(),
            "names a layer in which this model has no experts");
    for (const size_t expert : std::span(numbers).subspan(2)) {
      require(expert < config.router.experts, "names an expert that this model lacks");
      ++uses[config.ExpertNumber(layer, expert)];
    }
  }
}

std::vector<uint64_t> ReadHeat(const store::StoredModel& model, const ModelConfig& config,
                               const WarmOptions& options) {
  std::vector<uint64_t> uses(config.expert_count());
  const std::optional<fs::path> folder = options.cache_dir ? options.cache_dir : UserCacheFolder();
  if (!folder) return uses;
  try {
    std::ranges::copy(HeatFile(*folder, model.identity, RoutedShapeOf(config)).Read(),
                      uses.begin());
  } catch (const Error& error) {
    Notice(fmt::format("going on without the saved heat: {}", error.what()));
  }
  return uses;
}

// Warming evicts nothing, so only what is free counts.
size_t CountFitting(const store::Store& store, uint64_t held_bytes, const store::Item& expert) {
  const store::Manifest& manifest = store.manifest;
  const uint64_t cap = manifest.cap_bytes.value_or(UINT64_MAX);
  const uint64_t each = LargestRoom(manifest, expert);
  auto fitting = static_cast<double>(cap - std::min(cap, held_bytes)) / static_cast<double>(each);
  std::map<uint64_t, double> taken;
  for (const store::StoreDrive& drive : manifest.drives) {
    const double part = manifest.PartOn(drive);
    if (drive.is_missing || part == 0) continue;
    const store::DriveSpace space = store::QueryDriveSpace(drive.folder, 0);
    taken[space.file_system] += part * static_cast<double>(store::ExpectedRoom(expert));
    fitting = std::min(fitting, static_cast<double>(space.room_bytes) / taken[space.file_system]);
  }
  return static_cast<size_t>(fitting);
}

}  // namespace

size_t WarmPlan::CountUsedMissing() const {
  return std::ranges::count_if(missing, [](const Expert& expert) { return expert.uses > 0; });
}

double WarmPlan::Coverage(size_t fetched) const {
  uint64_t missed = 0;
  for (const Expert& expert : std::span(missing).subspan(fetched)) missed += expert.uses;
  return uses() == 0 ? 0 : 1 - static_cast<double>(missed) / static_cast<double>(uses());
}

WarmPlan PlanWarming(const store::Store& store, const WarmOptions& options) {
  const store::StoredModel& model = store.manifest.models[store.main_model()];
  const ModelConfig config = store::MakeCatalog(store, store.main_model()).config;
  std::vector<uint64_t> uses = ReadHeat(model, config, options);
  WarmPlan plan = {.heat_uses = std::reduce(uses.begin(), uses.end())};
  for (const fs::path& trace : options.traces) AddTrace(trace, config, uses);
  plan.trace_uses = std::reduce(uses.begin(), uses.end()) - plan.heat_uses;

  uint64_t held_bytes = 0;
  store::Item absent;
  for (const store::Group& group : store.groups) {
    if (group.model != store.main_model()) continue;
    for (const store::Item& item : group.index.Items()) {
      if (item.kind != store::Item::Kind::kExpert || !store.IsInShare(group, item)) continue;
      ++plan.expert_count;
      plan.expert_bytes = item.original_bytes();
      held_bytes += item.room_bytes();
      if (item.is_present()) continue;
      absent = item;
      plan.missing.push_back({item.first, config.dense_layers + item.first / config.router.experts,
                              item.first % config.router.experts, uses[item.first]});
    }
  }
  // Experts with no uses stay in their layers' order, which completes shards.
  std::ranges::sort(plan.missing, [](const WarmPlan::Expert& a, const WarmPlan::Expert& b) {
    return a.uses != b.uses ? a.uses > b.uses : a.number < b.number;
  });
  if (!plan.missing.empty()) {
    plan.fitting = std::min(plan.missing.size(), CountFitting(store, held_bytes, absent));
  }
  return plan;
}

void Warm(store::Store store, const WarmPlan& plan, size_t count, const WorkerOptions& workers) {
  const size_t model = store.main_model();
  if (store.manifest.models[model].is_unchecked()) {
    Fail(ErrorKind::kUsage, "the store {} is an unchecked import; first {} with the network",
         store.folder.string(), SuggestCommand("setup", store.folder));
  }
  if (!store.manifest.models[model].hub) {
    Fail(ErrorKind::kUsage, "the store {} is not from the hub, so there is nothing to fetch from",
         store.folder.string());
  }
  const io::File fetching = store::LockToFetch(store.folder);
  std::set<size_t> experts;
  for (size_t i = 0; i < count; ++i) experts.insert(plan.missing[i].number);
  store::LiveStore live(std::move(store));
  Download(live, model, std::make_shared<hub::HubClient>(), {std::move(experts), workers});
}

}  // namespace deltafin::install
