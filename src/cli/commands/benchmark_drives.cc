#include <fmt/format.h>

#include <map>

#include "api/json.h"
#include "base/console.h"
#include "base/fail.h"
#include "base/sizes.h"
#include "cli/commands/commands.h"
#include "cli/files/model_path.h"
#include "cli/terminal/output.h"
#include "io/disk/paced_disk.h"
#include "io/files/scratch_file.h"
#include "measure/drive_benchmark.h"
#include "open/open_model.h"
#include "store/drives/placement.h"

namespace deltafin::cli {
namespace {

std::string FormatAsJson(const measure::DriveReport& report) {
  api::Json json = {{"expert_bytes", measure::kBenchmarkExpertBytes},
                    {"experts_per_layer", measure::kBenchmarkExpertsPerLayer},
                    {"checksum_gb_s", report.checksum_gb_s}};
  for (const measure::DriveSpeed& drive : report.drives) {
    json["drives"].push_back(
        {{"path", drive.folder.string()},
         {"sampled_bytes", drive.sampled_bytes},
         {"alone_gb_s", drive.alone_gb_s},
         {"pace_gb_s", drive.pace_gb_s ? api::Json(*drive.pace_gb_s) : api::Json()}});
  }
  for (const measure::LadderRung& rung : report.ladder) {
    json["ladder"].push_back({{"drives", rung.drives},
                              {"summed_gb_s", rung.summed_gb_s},
                              {"gb_s", rung.gb_s},
                              {"share", rung.share()},
                              {"layer_s", rung.layer_s()},
                              {"roof_tok_s", rung.roof_tok_s()}});
  }
  return api::Dump(json) + "\n";
}

std::string FormatAsTable(const measure::DriveReport& report) {
  std::string text = "GB/s alone  paced at  read from  drive\n";
  for (const measure::DriveSpeed& drive : report.drives) {
    text += fmt::format("{:>10.3f}{:>10}{:>11}  {}\n", drive.alone_gb_s,
                        drive.pace_gb_s ? fmt::format("{:.3f}", *drive.pace_gb_s) : "-",
                        FormatBytes(drive.sampled_bytes), drive.folder.string());
  }
  text += fmt::format(
      "\nLayers of {} experts of {}: one copy, striped by rate, every read checked\n"
      "drives  summed GB/s    GB/s  of the sum  ms a layer  tok/s at most, uncached\n",
      measure::kBenchmarkExpertsPerLayer, FormatBytes(measure::kBenchmarkExpertBytes));
  for (const measure::LadderRung& rung : report.ladder) {
    text += fmt::format("{:>6}{:>13.3f}{:>8.3f}{:>11.1f}%{:>12.1f}{:>25.3f}\n", rung.drives,
                        rung.summed_gb_s, rung.gb_s, 100 * rung.share(), 1e3 * rung.layer_s(),
                        rung.roof_tok_s());
  }
  return text + fmt::format("\nOne core checks {:.1f} GB/s\n", report.checksum_gb_s);
}

// Explains the two usual causes of a low share of the drives' rate that are no fault of the reads.
void ExplainShortfalls(const measure::DriveReport& report) {
  constexpr double kShareOfPaceToReach = 0.9;
  std::map<uint64_t, std::string> unpaced_by_file_system;
  for (const measure::DriveSpeed& drive : report.drives) {
    const std::string name = drive.folder.string();
    if (!drive.pace_gb_s) {
      const auto [first, is_first] =
          unpaced_by_file_system.emplace(store::QueryDriveSpace(drive.folder, 0).file_system, name);
      if (is_first) continue;
      Notice(fmt::format("{} and {} are on one file system, so their rates do not add up",
                         first->second, name));
    } else if (drive.alone_gb_s < kShareOfPaceToReach * *drive.pace_gb_s) {
      Notice(fmt::format("the drive at {} does not reach its pace of {} GB/s; scale the rates down",
                         name, *drive.pace_gb_s));
    }
  }
}

std::vector<double> ChoosePace(const BenchmarkDrivesArgs& args) {
  if (args.drives.empty()) return args.pace_gb_s;
  std::vector<double> pace_gb_s = io::PaceOfEachDrive(args.pace_gb_s, args.drives.size());
  for (size_t drive = 0; drive < args.drives.size(); ++drive) {
    const std::optional<double>& stated = args.drives[drive].gb_s;
    if (stated && !args.pace_gb_s.empty()) {
      Fail(ErrorKind::kUsage, "give rates either with --pace or as --drive DIR:GBPS, not both");
    }
    if (stated) pace_gb_s[drive] = *stated;
  }
  return pace_gb_s;
}

io::FileTable ChooseFiles(const BenchmarkDrivesArgs& args) {
  if (args.drives.empty()) return OpenModel(FindModel(args.model)).table;
  io::FileTable table;
  for (const io::DriveChoice& drive : args.drives) io::AddScratchDrive(table, drive.folder);
  return table;
}

measure::DriveReport Measure(const BenchmarkDrivesArgs& args) {
  const std::vector<double> pace_gb_s = ChoosePace(args);
  const io::FileTable table = ChooseFiles(args);
  Progress progress("Timing the drives");
  return measure::BenchmarkDrives(table, pace_gb_s,
                                  [&](double share) { progress.Update(share, "expert reads"); });
}

}  // namespace

int BenchmarkDrivesCommand(const BenchmarkDrivesArgs& args) {
  const measure::DriveReport report = Measure(args);
  ExplainShortfalls(report);
  PrintResult(args.json ? FormatAsJson(report) : FormatAsTable(report));
  return 0;
}

}  // namespace deltafin::cli
