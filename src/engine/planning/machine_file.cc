#include "engine/planning/machine_file.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/fail.h"
#include "base/sizes.h"
#include "base/system/memory_pressure.h"
#include "compute/backend.h"
#include "engine/planning/presets.h"
#include "io/files/file.h"
#include "plan/stated_speeds.h"
#include "text/json/json_field.h"
#include "text/json/json_reader.h"
#include "text/text_file.h"

namespace deltafin {
namespace {

using text::JsonField;

constexpr size_t kMostMachineFileBytes = kMiB;
constexpr size_t kMostStatedBytes = 1'000'000'000'000'000;

// What is assumed to be in use: by the system, and by Deltafin with a GPU's driver.
constexpr size_t kSystemRamBytes = 3 * kGiB;
constexpr size_t kProgramRamBytes = 384 * kMiB;
constexpr size_t kDesktopVramBytes = 512 * kMiB;
constexpr size_t kDriverVramBytes = 768 * kMiB;
constexpr size_t kVramPageBytes = 2 * kMiB;

constexpr std::array<text::Named<plan::Processor::Kind>, 3> kGpuKinds = {
    {{"card", plan::Processor::Kind::kCard},
     {"unified", plan::Processor::Kind::kUnified},
     {"vram_from_ram", plan::Processor::Kind::kVramFromRam}}};
constexpr std::array<text::Named<Encoding>, 4> kEncodingKeys = {{{"bf16", Encoding::kBf16},
                                                                 {"mxfp4", Encoding::kMxfp4},
                                                                 {"packed", Encoding::kPacked},
                                                                 {"int8", Encoding::kInt8}}};

template <typename Value, size_t kCount>
std::string_view KeyOf(const std::array<text::Named<Value>, kCount>& names, Value value) {
  return std::ranges::find(names, value, &text::Named<Value>::value)->name;
}

// A misspelt key would otherwise leave a default in force.
void RequireKeys(const JsonField& object, const std::vector<std::string_view>& keys) {
  if (!object.Is(text::JsonValue::Type::kObject)) object.Refuse("an object");
  for (const std::string& key : object.value().keys) {
    if (std::ranges::find(keys, key) != keys.end()) continue;
    Fail(ErrorKind::kInvalidInput, "`{}` has no meaning here; the keys are {}",
         text::EscapeJson(object[key].path()), fmt::join(keys, ", "));
  }
}

double ReadNumber(const JsonField& field, double least, double most) {
  const double number = field.Number();
  if (number < least || number > most) field.Refuse(fmt::format("from {:g} to {:g}", least, most));
  return number;
}

// The bounds catch a figure in the wrong unit, such as MB/s or GFLOPS.
double ReadBytesPerSecond(const JsonField& field) { return 1e9 * ReadNumber(field, 0.1, 20'000); }
double ReadPeakMacs(const JsonField& field) { return 1e12 / 2 * ReadNumber(field, 0.001, 1000); }
double ReadMeasuredRate(const JsonField& field) { return 1e9 * ReadNumber(field, 1e-9, 1e9); }
double ReadMicroseconds(const JsonField& field) { return 1e-6 * ReadNumber(field, 0, 1e7); }

// A small bare number was most likely meant as gigabytes.
size_t ReadSize(const JsonField& field) {
  size_t bytes = 0;
  try {
    bytes = ParseBytes(field.value().text);
  } catch (const Error&) {
    bytes = 0;
  }
  if (bytes < kMiB || bytes > kMostStatedBytes)
    field.Refuse(R"(a size with its unit, such as "24GiB" or "2T", from 1MiB to 1000T)");
  return bytes;
}

size_t ReadBudget(const JsonField& memory, size_t (*default_for)(size_t installed_bytes)) {
  if (!memory["budget"].present()) return default_for(ReadSize(memory["size"]));
  const size_t bytes = ReadSize(memory["budget"]);
  if (memory["size"].present() && bytes > ReadSize(memory["size"]))
    memory["budget"].Refuse("no more than the size");
  return bytes;
}

size_t DefaultRamBudget(size_t installed_bytes) {
  const size_t available_bytes = installed_bytes - std::min(installed_bytes / 4, kSystemRamBytes);
  return available_bytes - DefaultMarginBytes(available_bytes);
}

size_t DefaultVramBudget(size_t installed_bytes) {
  return installed_bytes - std::min(installed_bytes / 4, kDesktopVramBytes);
}

std::vector<std::string> ReadTexts(const JsonField& list) {
  std::vector<std::string> texts;
  for (const JsonField& item : list.Items()) texts.push_back(item.String());
  return texts;
}

plan::ByRowCount ReadSecondsPerWeight(const JsonField& rates) {
  const std::vector<JsonField> items = rates.Items();
  if (items.size() != plan::kRowCounts.size())
    rates.Refuse(fmt::format("the rates at {} rows", fmt::join(plan::kRowCounts, ", ")));
  plan::ByRowCount seconds;
  for (size_t i = 0; i < items.size(); ++i)
    seconds[i] = plan::kRowCounts[i] / ReadMeasuredRate(items[i]);
  return seconds;
}

void ReadProducts(const JsonField& rates, plan::ProcessorSpeeds& speeds) {
  RequireKeys(rates, {"bf16", "mxfp4", "packed", "int8", "coded"});
  for (const auto& [key, encoding] : kEncodingKeys) {
    if (rates[key].present()) speeds.products[encoding] = ReadSecondsPerWeight(rates[key]);
  }
  if (rates["coded"].present()) speeds.coded_experts = ReadSecondsPerWeight(rates["coded"]);
  if (speeds.products.empty()) rates.Refuse("the rates of at least one encoding");
}

void ReadMeasured(const JsonField& measured, plan::Processor& processor) {
  RequireKeys(measured, {"gmac_s", "attention_gmac_s", "indexer_gmac_s", "call_us", "round_trip_us",
                         "link_gb_s", "new_memory_gb_s", "reserved_bytes", "page_bytes"});
  plan::ProcessorSpeeds& speeds = processor.speeds;
  ReadProducts(measured["gmac_s"], speeds);
  if (!speeds.coded_experts)
    plan::AssumeCodedExperts(processor.kind != plan::Processor::Kind::kCpu, speeds);
  speeds.attention_macs_s = ReadMeasuredRate(measured["attention_gmac_s"]);
  if (measured["indexer_gmac_s"].present())
    speeds.indexer_macs_s = ReadMeasuredRate(measured["indexer_gmac_s"]);
  speeds.call_s = ReadMicroseconds(measured["call_us"]);
  speeds.wait_s = ReadMicroseconds(measured["round_trip_us"]);
  if (processor.has_vram()) speeds.upload_bytes_s = ReadMeasuredRate(measured["link_gb_s"]);
  speeds.new_memory_bytes_s = ReadMeasuredRate(measured["new_memory_gb_s"]);

  processor.reserved_bytes = measured["reserved_bytes"].Integer(0, kMostStatedBytes);
  processor.page_bytes = measured["page_bytes"].Integer(1, kGiB);
}

// A processor in RAM reads it at the RAM's rate, unless it states a lower one.
double ReadRateInRam(const JsonField& processor, const JsonField& ram) {
  const double ram_bytes_s = ReadBytesPerSecond(ram["gb_s"]);
  return std::min(ram_bytes_s, ReadBytesPerSecond(processor["gb_s"].Or(ram["gb_s"])));
}

std::string ReadName(const JsonField& object, const std::string& otherwise) {
  return object["name"].present() ? object["name"].Name() : otherwise;
}

plan::Processor ReadCpu(const JsonField& cpu, const JsonField& ram) {
  plan::Processor processor = {.name = ReadName(cpu, "cpu")};
  if (cpu["measured"].present()) {
    RequireKeys(cpu, {"name", "measured"});
    ReadMeasured(cpu["measured"], processor);
  } else {
    RequireKeys(cpu, {"name", "f32_tflops", "gb_s"});
    processor.speeds =
        plan::SpeedsOfCpu({ReadRateInRam(cpu, ram), ReadPeakMacs(cpu["f32_tflops"])});
  }
  return processor;
}

std::vector<std::string_view> KeysOfGpu(const plan::Processor& gpu, bool is_measured) {
  std::vector<std::string_view> keys = {"name", "kind"};
  if (gpu.kind == plan::Processor::Kind::kCard) keys.emplace_back("size");
  keys.emplace_back(gpu.has_vram() ? "budget" : "ram_limit");
  if (is_measured) {
    keys.emplace_back("measured");
    return keys;
  }
  keys.insert(keys.end(), {"gb_s", "f32_tflops", "round_trip_us"});
  if (gpu.has_vram()) keys.emplace_back("link_gb_s");
  return keys;
}

plan::Processor ReadGpu(const JsonField& gpu, const JsonField& ram) {
  plan::Processor processor = {
      .name = ReadName(gpu, "gpu"),
      .kind = gpu["kind"].present() ? gpu["kind"].Choice(kGpuKinds) : plan::Processor::Kind::kCard};
  const bool is_card = processor.kind == plan::Processor::Kind::kCard;
  RequireKeys(gpu, KeysOfGpu(processor, gpu["measured"].present()));
  if (is_card || gpu["budget"].present()) processor.vram_bytes = ReadBudget(gpu, DefaultVramBudget);
  if (gpu["ram_limit"].present()) processor.most_ram_bytes = ReadSize(gpu["ram_limit"]);
  if (gpu["measured"].present()) {
    ReadMeasured(gpu["measured"], processor);
    return processor;
  }
  plan::StatedRates rates = {is_card ? ReadBytesPerSecond(gpu["gb_s"]) : ReadRateInRam(gpu, ram),
                             ReadPeakMacs(gpu["f32_tflops"])};
  if (processor.has_vram()) {
    rates.link_bytes_s = ReadBytesPerSecond(gpu["link_gb_s"]);
    processor.reserved_bytes = kDriverVramBytes;
    processor.page_bytes = kVramPageBytes;
  }
  processor.speeds = plan::SpeedsOfGpu(rates);
  if (gpu["round_trip_us"].present())
    processor.speeds.wait_s = ReadMicroseconds(gpu["round_trip_us"]);
  return processor;
}

plan::Machine ReadRam(const JsonField& ram) {
  const JsonField measured = ram["measured"];
  RequireKeys(ram, {"size", "budget", measured.present() ? "measured" : "gb_s"});
  plan::Machine machine = {.ram_bytes = ReadBudget(ram, DefaultRamBudget),
                           .reserved_bytes = kProgramRamBytes};
  if (!measured.present()) {
    machine.ram_bytes_s = plan::AttainedRamRate(ReadBytesPerSecond(ram["gb_s"]));
    return machine;
  }
  RequireKeys(measured, {"gb_s", "reserved_bytes", "recoded_gweights_s"});
  machine.reserved_bytes = measured["reserved_bytes"].Integer(0, kMostStatedBytes);
  if (measured["gb_s"].present()) machine.ram_bytes_s = ReadMeasuredRate(measured["gb_s"]);
  if (measured["recoded_gweights_s"].present())
    machine.recoded_weights_s = ReadMeasuredRate(measured["recoded_gweights_s"]);
  return machine;
}

plan::StatedDrive ReadDrive(const JsonField& drive) {
  RequireKeys(drive, {"name", "gb_s", "size"});
  plan::StatedDrive stated = {ReadName(drive, "drive"), ReadNumber(drive["gb_s"], 0.0001, 1000)};
  if (drive["size"].present()) stated.bytes = ReadSize(drive["size"]);
  return stated;
}

StatedMachine ReadMachine(const JsonField& root, const std::string& source) {
  if (!root.Is(text::JsonValue::Type::kObject))
    Fail(ErrorKind::kInvalidInput, "a machine must be a JSON object, but it is {}",
         root.Describe());
  RequireKeys(root, {"name", "ram", "cpu", "gpus", "drives", "sources", "assumed"});
  const JsonField ram = root["ram"];
  StatedMachine machine = {.name = ReadName(root, source),
                           .memory = ReadRam(ram),
                           .sources = ReadTexts(root["sources"]),
                           .assumed = ReadTexts(root["assumed"])};
  if (ram["size"].present()) machine.installed_ram_bytes = ReadSize(ram["size"]);
  if (root["cpu"].present()) machine.cpu = ReadCpu(root["cpu"], ram);
  for (const JsonField& gpu : root["gpus"].Items()) machine.gpus.push_back(ReadGpu(gpu, ram));
  for (const JsonField& drive : root["drives"].Items()) machine.drives.push_back(ReadDrive(drive));

  const auto cards =
      std::ranges::count(machine.gpus, plan::Processor::Kind::kCard, &plan::Processor::kind);
  if (machine.gpus.size() > kMaxGpus || machine.gpus.size() - cards > 1) {
    Fail(ErrorKind::kInvalidInput, "`gpus` may list up to {}, of which all but one must be cards",
         kMaxGpus);
  }
  if (!machine.cpu && machine.gpus.empty())
    Fail(ErrorKind::kInvalidInput, "the machine needs a `cpu`, or one of `gpus`");
  return machine;
}

// A member for a rate in units of 10^9, or nothing if the work takes no time.
std::string FormatRateMember(std::string_view key, double rate) {
  return rate == plan::kInstant ? "" : fmt::format(R"("{}": {:.6g}, )", key, rate / 1e9);
}

std::string FormatProductRates(std::string_view key, const plan::ByRowCount& seconds) {
  plan::ByRowCount rates;
  for (size_t i = 0; i < rates.size(); ++i) rates[i] = plan::kRowCounts[i] / seconds[i] / 1e9;
  return fmt::format(R"("{}": [{:.6g}])", key, fmt::join(rates, ", "));
}

std::string FormatProcessor(const plan::Processor& processor) {
  const plan::ProcessorSpeeds& speeds = processor.speeds;
  std::vector<std::string> products;
  products.reserve(speeds.products.size() + 1);
  for (const auto& [encoding, seconds] : speeds.products)
    products.push_back(FormatProductRates(KeyOf(kEncodingKeys, encoding), seconds));
  if (speeds.coded_experts) products.push_back(FormatProductRates("coded", *speeds.coded_experts));
  std::string text = fmt::format(R"({{"name": {}, )", text::QuoteJson(processor.name));
  if (processor.kind != plan::Processor::Kind::kCpu)
    text += fmt::format(R"("kind": "{}", )", KeyOf(kGpuKinds, processor.kind));
  if (processor.has_vram()) text += fmt::format(R"("budget": {}, )", processor.vram_bytes);
  return text + fmt::format(R"("measured": {{
    "gmac_s": {{{}}},
    {}{}"call_us": {:.6g}, "round_trip_us": {:.6g},
    {}{}"reserved_bytes": {}, "page_bytes": {}}}}})",
                            fmt::join(products, ",\n               "),
                            FormatRateMember("attention_gmac_s", speeds.attention_macs_s),
                            FormatRateMember("indexer_gmac_s",
                                             speeds.indexer_macs_s.value_or(plan::kInstant)),
                            speeds.call_s * 1e6, speeds.wait_s * 1e6,
                            FormatRateMember("link_gb_s", speeds.upload_bytes_s),
                            FormatRateMember("new_memory_gb_s", speeds.new_memory_bytes_s),
                            processor.reserved_bytes, processor.page_bytes);
}

}  // namespace

StatedMachine ParseMachine(std::string_view json, const std::string& source) {
  const text::JsonValue root = text::ParseJson(json, source);
  const text::JsonValue* of_plan =
      root.Find("decode_tok_s") != nullptr ? root.Find("machine") : nullptr;
  try {
    StatedMachine machine = ReadMachine(JsonField(of_plan != nullptr ? *of_plan : root), source);
    machine.json = text::FaithfulJson(of_plan != nullptr ? *of_plan : root) + "\n";
    return machine;
  } catch (const Error& error) {
    Fail(error.kind(), "in {}, {}", source, error.what());
  }
}

StatedMachine OpenMachine(const std::string& name) {
  std::vector<std::string_view> names;
  for (const MachinePreset& preset : ListMachinePresets()) {
    names.emplace_back(preset.name);
    if (name != preset.name) continue;
    StatedMachine machine = ParseMachine(preset.json, name);
    machine.json = preset.json;
    return machine;
  }
  if (std::error_code error; !std::filesystem::exists(name, error)) {
    Fail(ErrorKind::kUsage, "--machine '{}' is neither a file nor a preset; the presets are {}",
         name, fmt::join(names, ", "));
  }
  return ParseMachine(text::DecodeText(io::ReadWholeFile(name, kMostMachineFileBytes), name), name);
}

std::string FormatMeasuredMachine(const plan::Machine& machine, const plan::DrivePlan& drives) {
  std::string cpu;
  std::vector<std::string> gpus;
  for (const plan::Processor& processor : machine.processors) {
    if (processor.kind == plan::Processor::Kind::kCpu) {
      cpu = fmt::format("  \"cpu\": {},\n", FormatProcessor(processor));
    } else {
      gpus.push_back(FormatProcessor(processor));
    }
  }
  std::vector<std::string> stated_drives;
  for (const plan::PlannedDrive& drive : drives.drives) {
    if (drive.rate == plan::PlannedDrive::Rate::kMissing) continue;
    stated_drives.push_back(fmt::format(R"({{"name": "ssd{}", "gb_s": {:.6g}}})",
                                        stated_drives.size() + 1, drive.gb_s));
  }
  return fmt::format(R"({{
  "name": "a measured machine",
  "ram": {{"budget": {}, "measured": {{{}{}"reserved_bytes": {}}}}},
{}  "gpus": [{}],
  "drives": [{}]
}}
)",
                     machine.ram_bytes, FormatRateMember("gb_s", machine.ram_bytes_s),
                     FormatRateMember("recoded_gweights_s", machine.recoded_weights_s),
                     machine.reserved_bytes, cpu, fmt::join(gpus, ",\n  "),
                     fmt::join(stated_drives, ",\n             "));
}

}  // namespace deltafin
