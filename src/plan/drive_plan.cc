#include "plan/drive_plan.h"

#include <algorithm>
#include <functional>
#include <map>

#include "format/open_model.h"
#include "format/placement.h"
#include "io/paced_disk.h"
#include "io/read_rate.h"

namespace deltafin {
namespace {

constexpr double kGiga = 1e9;
// So many layers' reads show how a model is spread over its drives.
constexpr size_t kSampledLayers = 32;

PlannedDrive Rate(const DriveChoice& choice, double pace_gb_s,
                  const std::function<double()>& measure) {
  const double gb_s = choice.gb_s ? *choice.gb_s : measure();
  if (pace_gb_s <= gb_s) return {choice.folder, pace_gb_s, PlannedDrive::Rate::kPaced};
  return {choice.folder, gb_s,
          choice.gb_s ? PlannedDrive::Rate::kStated : PlannedDrive::Rate::kMeasured};
}

std::vector<uint64_t> BytesOnEachDrive(const FileTable& table) {
  std::vector<uint64_t> bytes(table.drives.size());
  for (const FileTable::Entry& file : table.files) {
    std::error_code error;
    const uint64_t size = std::filesystem::file_size(file.path, error);
    if (!error) bytes[file.drive] += size;
  }
  return bytes;
}

bool IsMissing(const FileTable& table, size_t drive) {
  return std::ranges::none_of(table.files, [&](const FileTable::Entry& file) {
    return file.drive == drive && !file.is_lost;
  });
}

// The slowest drive sets the pace of each layer, unless copies let the others take its reads.
double RateOfLayers(const Catalog& catalog, std::span<const PlannedDrive> drives) {
  const ModelConfig& config = catalog.config;
  double summed_gb_s = 0;
  for (const PlannedDrive& drive : drives) summed_gb_s += drive.gb_s;
  if (config.expert_count() == 0) return summed_gb_s * kGiga;

  double all_bytes = 0;
  double all_ns = 0;
  const size_t step = DivideUp(config.routed_layers(), kSampledLayers);
  for (size_t layer = config.dense_layers; layer < config.layers(); layer += step) {
    double bytes = 0;
    std::vector<double> bound_ns(drives.size());
    for (size_t expert = 0; expert < config.router.top_k; ++expert) {
      for (const BlockRead& read : catalog.SketchExpert(config.ExpertNumber(layer, expert)).reads) {
        const size_t drive = catalog.table.files[read.from.file].drive;
        if (read.copies.empty()) bound_ns[drive] += read.from.bytes / drives[drive].gb_s;
        bytes += read.from.bytes;
      }
    }
    all_bytes += bytes;
    all_ns += std::max(bytes / summed_gb_s, std::ranges::max(bound_ns));
  }
  return (all_bytes > 0 ? all_bytes / all_ns : summed_gb_s) * kGiga;
}

}  // namespace

DrivePlan SurveyDrives(const Catalog& catalog, const std::filesystem::path& model,
                       std::span<const double> pace_gb_s) {
  const FileTable& table = catalog.table;
  const std::vector<double> paces = PaceOfEachDrive(pace_gb_s, table.drives.size());
  const std::vector<uint64_t> bytes = BytesOnEachDrive(table);
  const auto stated = IsStore(model) ? ListStoreDrives(model) : std::vector<DriveChoice>();
  Reader reader(table, OpenUncached(table));
  DrivePlan plan;
  for (size_t i = 0; i < table.drives.size(); ++i) {
    PlannedDrive drive = {table.drives[i], 0, PlannedDrive::Rate::kMissing};
    if (!IsMissing(table, i)) {
      drive = Rate(stated.empty() ? DriveChoice{table.drives[i]} : stated[i], paces[i],
                   [&] { return MeasureReadRate(reader, i); });
      drive.bytes = bytes[i];
      drive.free_bytes = OfferOf(drive.folder, drive.gb_s).room_bytes;
    }
    plan.drives.push_back(std::move(drive));
  }
  plan.read_bytes_s = RateOfLayers(catalog, plan.drives);
  return plan;
}

DrivePlan PlanDrives(uint64_t bytes, std::span<const DriveChoice> choices,
                     std::span<const double> pace_gb_s, const FileTable& replaced) {
  std::map<uint64_t, uint64_t> freed_by_file_system;
  const std::vector<uint64_t> replaced_bytes = BytesOnEachDrive(replaced);
  for (size_t i = 0; i < replaced.drives.size(); ++i) {
    freed_by_file_system[OfferOf(replaced.drives[i], 0).file_system] += replaced_bytes[i];
  }

  const std::vector<double> paces = PaceOfEachDrive(pace_gb_s, choices.size());
  DrivePlan plan;
  std::vector<DriveOffer> offers;
  std::map<uint64_t, uint64_t> room_by_file_system;
  for (size_t i = 0; i < choices.size(); ++i) {
    PlannedDrive& drive = plan.drives.emplace_back(
        Rate(choices[i], paces[i], [&] { return MeasureReadRate(choices[i].folder); }));
    DriveOffer& offer = offers.emplace_back(OfferOf(drive.folder, drive.gb_s));
    offer.room_bytes += freed_by_file_system[offer.file_system];
    drive.free_bytes = offer.room_bytes;
    room_by_file_system.try_emplace(offer.file_system, offer.room_bytes);
  }

  plan.lacking_bytes = bytes;
  for (const auto& [file_system, room] : room_by_file_system) {
    plan.lacking_bytes -= std::min(plan.lacking_bytes, room);
  }
  if (plan.lacking_bytes > 0) {
    for (DriveOffer& offer : offers) offer.room_bytes = UINT64_MAX;
  }

  const std::vector<DriveShare> shares = ShareAmongDrives(offers, bytes, 0);
  double slowest_ns = 0;
  for (size_t i = 0; i < shares.size(); ++i) {
    plan.drives[i].bytes = shares[i].bytes;
    slowest_ns = std::max(slowest_ns, shares[i].share / plan.drives[i].gb_s);
  }
  plan.read_bytes_s = kGiga / slowest_ns;
  return plan;
}

}  // namespace deltafin
