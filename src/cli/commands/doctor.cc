#include <fmt/ranges.h>

#include <algorithm>

#include "api/json.h"
#include "api/model_name.h"
#include "base/fail.h"
#include "base/strings.h"
#include "base/system/machine.h"
#include "cli/commands/commands.h"
#include "cli/files/model_path.h"
#include "cli/reports/device_report.h"
#include "cli/reports/store_tables.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/output.h"
#include "compute/devices.h"
#include "install/doctor/checkpoint_doctor.h"
#include "install/doctor/recovery.h"
#include "install/doctor/store_doctor.h"
#include "open/open_model.h"

namespace deltafin::cli {
namespace {

using api::Json;

struct Diagnosis {
  std::vector<std::string> cpu_targets = CpuTargets();
  size_t cores = UsableCores();
  size_t free_ram_bytes = AvailableMemoryBytes();
  std::vector<DeviceReport> devices = ExamineDevices();
  std::optional<std::string> all_cards = NameAllCards(devices);
  std::optional<std::filesystem::path> model;
  std::optional<ModelFamily> family;
  std::optional<install::StoreReport> store;
  install::CheckpointReport checkpoint;
  std::vector<install::Problem> problems;

  size_t CountOpenProblems() const {
    return std::ranges::count(problems, false, &install::Problem::is_repaired);
  }
};

Diagnosis Diagnose(const DoctorArgs& args) {
  Diagnosis diagnosis = {.model = FindModelIfAny(args.model)};
  if (!diagnosis.model) return diagnosis;
  if (PassesOverK31(args.model)) NoteOtherStore();
  const std::filesystem::path& model = *diagnosis.model;
  if (!install::HasStoreRemains(model)) {
    diagnosis.checkpoint = install::ExamineCheckpoint(model, {.cancellation = &CatchInterrupt()});
    diagnosis.problems = diagnosis.checkpoint.problems;
    return diagnosis;
  }
  install::DoctorOptions options = {
      .store = model, .repair = args.repair, .workers = {.cancellation = &CatchInterrupt()}};
  for (const std::string& name : args.from) options.from.push_back(FindCheckpoint(name));
  diagnosis.problems = diagnosis.store.emplace(install::ExamineStore(options)).problems;
  return diagnosis;
}

Json ToJson(const install::StoreContents::Part& part) {
  return {{"original_bytes", part.original_bytes}, {"stored_bytes", part.stored_bytes}};
}

Json ToJson(const install::StoreReport& report) {
  const install::StoreContents& contents = report.contents;
  Json json = {
      {"checked_bytes", report.checked_bytes},
      {"copies", report.manifest.copies},
      {"share", report.manifest.share.ToString()},
      {"experts", ToJson(contents.experts)},
      {"spine", ToJson(contents.spine)},
      {"rest", ToJson(contents.rest)},
      {"expert_form", report.manifest.codes_experts ? "coded" : "plain"},
      {"coded_experts", contents.coded_experts},
      {"unshrunk_experts", contents.unshrunk_experts},
      {"sign_bytes", contents.sign_bytes},
      {"absent_experts", contents.absent_experts},
      {"unverified_experts", contents.unverified_experts},
      {"unverified_bytes", contents.unverified_bytes},
      {"is_unchecked",
       std::ranges::any_of(report.manifest.models, &store::StoredModel::is_unchecked)},
      {"is_streamed", report.manifest.is_streamed},
      {"cap_bytes", report.manifest.cap_bytes ? Json(*report.manifest.cap_bytes) : Json()},
      {"is_placed",
       contents.unstored_groups + contents.misplaced_groups + contents.groups_to_recode == 0}};
  for (const store::StoredModel& model : report.manifest.models) {
    json["models"].push_back({{"name", model.name},
                              {"repository", model.hub ? Json(model.hub->repository) : Json()},
                              {"commit", model.hub ? Json(model.hub->commit) : Json()}});
  }
  for (size_t i = 0; i < report.manifest.drives.size(); ++i) {
    const store::StoreDrive& drive = report.manifest.drives[i];
    json["drives"].push_back({{"id", drive.id},
                              {"path", drive.folder.string()},
                              {"gb_s", drive.gb_s ? Json(*drive.gb_s) : Json()},
                              {"share", drive.share},
                              {"bytes", contents.drive_bytes[i]},
                              {"is_missing", drive.is_missing}});
  }
  return json;
}

std::string FormatAsJson(const Diagnosis& diagnosis) {
  Json json = {{"ok", diagnosis.CountOpenProblems() == 0},
               {"machine",
                {{"cpu_targets", diagnosis.cpu_targets},
                 {"cores", diagnosis.cores},
                 {"free_ram_bytes", diagnosis.free_ram_bytes}}},
               {"devices", ToJson(diagnosis.devices)},
               {"all_cards", diagnosis.all_cards ? Json(*diagnosis.all_cards) : Json()},
               {"model", diagnosis.model ? Json(diagnosis.model->string()) : Json()},
               {"model_name", diagnosis.family ? Json(api::ModelName(*diagnosis.family)) : Json()},
               {"store", diagnosis.store ? ToJson(*diagnosis.store) : Json()},
               {"problems", Json::array()}};
  for (const Driver* driver : GpuDrivers())
    json["machine"][driver->name] = !driver->why_unavailable(0);
  for (const install::Problem& problem : diagnosis.problems) {
    json["problems"].push_back({{"path", problem.path.string()},
                                {"fault", problem.fault},
                                {"repaired", problem.is_repaired()},
                                {"remedy", problem.remedy}});
  }
  return api::Dump(json) + "\n";
}

std::string DescribeStore(const install::StoreReport& report) {
  const install::StoreContents& contents = report.contents;
  std::string text = fmt::format("{}\n{}\n{}\n{}", FormatOrigins(report.manifest),
                                 FormatDrives(report.manifest, contents.drive_bytes),
                                 FormatContents(contents), FormatGaps(report.manifest, contents));
  if (contents.misplaced_groups + contents.groups_to_recode > 0) {
    text +=
        fmt::format("{} is not finished. The store works meanwhile, and setup goes on with it.\n",
                    contents.groups_to_recode > 0 ? "Recoding" : "Re-placing");
  }
  if (report.problems.empty()) {
    text += fmt::format("All {} {}.\n", FormatBytes(report.checked_bytes),
                        contents.unverified_bytes > 0 ? "are as they were stored" : "are sound");
  }
  return text;
}

std::string DescribeCheckpoint(const install::CheckpointReport& report) {
  std::string text = "\nThe checkpoint has all of its tensors.\n";
  if (report.checked_bytes > 0 && report.problems.empty()) {
    text += fmt::format("{} have the digests that the hub gave them.\n",
                        FormatBytes(report.checked_bytes));
  }
  if (report.unchecked_shards > 0) {
    text += fmt::format("No digest is known for {}, whose bytes are unchecked.\n",
                        Counted(report.unchecked_shards, "shard"));
  }
  return text;
}

std::string FormatAsText(const Diagnosis& diagnosis) {
  std::string text =
      fmt::format("CPU     {} cores; {}\nRAM     {} free\n", diagnosis.cores,
                  fmt::join(diagnosis.cpu_targets, ", "), FormatBytes(diagnosis.free_ram_bytes));
  text += FormatDevices(diagnosis.devices);
  if (diagnosis.all_cards) {
    text += fmt::format("        `auto` takes one GPU; --device {} uses all of the cards\n",
                        *diagnosis.all_cards);
  }
  if (!diagnosis.model) return text + "Model   none; `deltafin setup` makes a store\n";
  text += fmt::format("Model   {}\n", diagnosis.model->string());
  if (diagnosis.family) text += fmt::format("Family  {}\n", NameOf(*diagnosis.family));
  text +=
      diagnosis.store ? DescribeStore(*diagnosis.store) : DescribeCheckpoint(diagnosis.checkpoint);
  for (const install::Problem& problem : diagnosis.problems) {
    text += problem.is_repaired() ? fmt::format("Repaired: {}\n", problem.fault)
                                  : fmt::format("Problem: {}; {}\n", problem.fault, problem.remedy);
  }
  return text;
}

}  // namespace

int Doctor(const DoctorArgs& args) {
  Diagnosis diagnosis = Diagnose(args);
  if (diagnosis.model) diagnosis.family = ReadFamilyIfSound(*diagnosis.model);
  // A GPU that fails is never used, but nothing else stops a CPU that does.
  if (diagnosis.devices.front().same_bits == false) {
    diagnosis.problems.push_back(
        {{}, "the CPU fails its self-test", "use --device cpu:scalar, and please report it"});
  }
  PrintResult(args.json ? FormatAsJson(diagnosis) : FormatAsText(diagnosis));
  const size_t open = diagnosis.CountOpenProblems();
  if (open == 0) return 0;
  const install::Problem& first =
      *std::ranges::find(diagnosis.problems, false, &install::Problem::is_repaired);
  Fail(ErrorKind::kCorrupt, "{}{}; {}",
       open > 1 ? fmt::format("{} problems, the first: ", open) : "", first.fault, first.remedy);
}

}  // namespace deltafin::cli
