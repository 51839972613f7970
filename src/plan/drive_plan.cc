#include "plan/drive_plan.h"

#include <algorithm>
#include <functional>
#include <map>

#include "io/disk/paced_disk.h"
#include "io/disk/read_rate.h"
#include "open/open_model.h"
#include "plan/disks.h"
#include "store/drives/placement.h"

namespace deltafin::plan {
namespace {

constexpr double kGiga = 1e9;
// This many layers' reads show how a model is spread over its drives.
constexpr size_t kSampledLayers = 32;

// `choices` has nothing for a drive that is missing.
std::vector<PlannedDrive> RateDrives(std::span<const std::optional<io::DriveChoice>> choices,
                                     std::span<const double> pace_gb_s,
                                     const std::function<double(size_t drive)>& measure) {
  using Rate = PlannedDrive::Rate;
  struct OneDisk {
    size_t first_drive = 0;
    double gb_s = 0;
    std::vector<size_t> measured_drives;
  };
  const std::vector<double> paces = io::PaceOfEachDrive(pace_gb_s, choices.size());
  std::vector<PlannedDrive> drives(choices.size(), {.rate = Rate::kMissing});
  std::map<std::string, OneDisk> disks;
  for (size_t i = 0; i < choices.size(); ++i) {
    const std::optional<io::DriveChoice>& choice = choices[i];
    if (!choice) continue;
    const std::string name = DiskOf(store::QueryDriveSpace(choice->folder, 0).file_system);
    OneDisk& disk = disks.try_emplace(name, OneDisk{i}).first->second;
    if (!choice->gb_s) {
      if (disk.measured_drives.empty()) disk.gb_s = measure(i);
      disk.measured_drives.push_back(i);
    }
    const double gb_s = choice->gb_s.value_or(disk.gb_s);
    drives[i] = {choice->folder, gb_s, choice->gb_s ? Rate::kStated : Rate::kMeasured};
    if (paces[i] <= gb_s) drives[i] = {choice->folder, paces[i], Rate::kPaced};
    if (disk.first_drive != i) drives[i].same_disk_as = disk.first_drive;
  }
  for (const auto& [name, disk] : disks) {
    double summed_gb_s = 0;
    for (const size_t i : disk.measured_drives) summed_gb_s += drives[i].gb_s;
    if (summed_gb_s <= disk.gb_s) continue;
    for (const size_t i : disk.measured_drives) {
      drives[i].gb_s *= disk.gb_s / summed_gb_s;
      drives[i].rate = Rate::kShared;
    }
  }
  return drives;
}

std::vector<uint64_t> BytesOnEachDrive(const io::FileTable& table) {
  std::vector<uint64_t> bytes(table.drives.size());
  for (const io::FileTable::Entry& file : table.files) {
    if (file.is_lost) continue;  // Its drive may hang.
    std::error_code error;
    const uint64_t size = std::filesystem::file_size(file.path, error);
    if (!error) bytes[file.drive] += size;
  }
  return bytes;
}

bool IsMissing(const io::FileTable& table, size_t drive) {
  return std::ranges::none_of(table.files, [&](const io::FileTable::Entry& file) {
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
      for (const io::BlockRead& read :
           catalog.LocateOrEstimateExpert(config.ExpertNumber(layer, expert)).reads) {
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
  const io::FileTable& table = catalog.table;
  const std::vector<uint64_t> bytes = BytesOnEachDrive(table);
  const auto stated = IsStore(model) ? ListStoreDrives(model) : std::vector<io::DriveChoice>();
  io::Reader reader(table, io::OpenUncached(table));
  std::vector<std::optional<io::DriveChoice>> choices(table.drives.size());
  for (size_t i = 0; i < choices.size(); ++i) {
    if (!IsMissing(table, i))
      choices[i] = stated.empty() ? io::DriveChoice{table.drives[i]} : stated[i];
  }
  DrivePlan plan = {
      RateDrives(choices, pace_gb_s, [&](size_t i) { return io::MeasureReadRate(reader, i); })};
  for (size_t i = 0; i < choices.size(); ++i) {
    PlannedDrive& drive = plan.drives[i];
    if (choices[i]) {
      drive.bytes = bytes[i];
      drive.free_bytes = store::QueryDriveSpace(drive.folder, drive.gb_s).room_bytes;
    } else {
      drive.folder = table.drives[i];
      drive.free_bytes = 0;
    }
  }
  plan.read_bytes_s = RateOfLayers(catalog, plan.drives);
  return plan;
}

DrivePlan PlanDrives(uint64_t bytes, std::span<const io::DriveChoice> choices,
                     std::span<const double> pace_gb_s, const io::FileTable& replaced) {
  std::map<uint64_t, uint64_t> freed_by_file_system;
  const std::vector<uint64_t> replaced_bytes = BytesOnEachDrive(replaced);
  for (size_t i = 0; i < replaced.drives.size(); ++i) {
    freed_by_file_system[store::QueryDriveSpace(replaced.drives[i], 0).file_system] +=
        replaced_bytes[i];
  }

  const std::vector<std::optional<io::DriveChoice>> present(choices.begin(), choices.end());
  DrivePlan plan = {RateDrives(present, pace_gb_s,
                               [&](size_t i) { return io::MeasureReadRate(choices[i].folder); })};
  for (PlannedDrive& drive : plan.drives) {
    const store::DriveSpace space = store::QueryDriveSpace(drive.folder, drive.gb_s);
    drive.free_bytes = space.room_bytes + freed_by_file_system[space.file_system];
    drive.file_system = space.file_system;
  }
  ShareOut(bytes, plan);
  return plan;
}

DrivePlan PlanStatedDrives(uint64_t bytes, std::span<const StatedDrive> drives,
                           std::span<const double> pace_gb_s) {
  using Rate = PlannedDrive::Rate;
  const std::vector<double> paces = io::PaceOfEachDrive(pace_gb_s, drives.size());
  DrivePlan plan;
  for (size_t i = 0; i < drives.size(); ++i) {
    const double gb_s = std::min(drives[i].gb_s, paces[i]);
    plan.drives.push_back({.folder = drives[i].name,
                           .gb_s = gb_s,
                           .rate = paces[i] <= gb_s ? Rate::kPaced : Rate::kStated,
                           .free_bytes = drives[i].bytes,
                           .file_system = i});
  }
  ShareOut(bytes, plan);
  return plan;
}

void ShareOut(uint64_t bytes, DrivePlan& plan) {
  std::vector<store::DriveSpace> spaces;
  spaces.reserve(plan.drives.size());
  for (const PlannedDrive& drive : plan.drives)
    spaces.push_back(
        {drive.folder, drive.gb_s, drive.free_bytes.value_or(UINT64_MAX), drive.file_system});
  std::map<uint64_t, uint64_t> room_by_file_system;
  for (const store::DriveSpace& space : spaces)
    room_by_file_system.try_emplace(space.file_system, space.room_bytes);
  plan.lacking_bytes = bytes;
  for (const auto& [file_system, room] : room_by_file_system) {
    plan.lacking_bytes -= std::min(plan.lacking_bytes, room);
  }
  if (plan.lacking_bytes > 0) {
    for (store::DriveSpace& space : spaces) space.room_bytes = UINT64_MAX;
  }

  const std::vector<store::DriveShare> shares = store::ShareAmongDrives(spaces, bytes, 0);
  double slowest_ns = 0;
  for (size_t i = 0; i < shares.size(); ++i) {
    plan.drives[i].bytes = shares[i].bytes;
    slowest_ns = std::max(slowest_ns, shares[i].share / plan.drives[i].gb_s);
  }
  plan.read_bytes_s = kGiga / slowest_ns;
}

}  // namespace deltafin::plan
