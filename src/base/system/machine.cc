#include "base/system/machine.h"

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#ifdef __APPLE__
#include <mach-o/dyld.h>
#include <mach/mach.h>
#include <sys/sysctl.h>
#else
#include <sched.h>
#endif
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <sstream>
#include <thread>

#include "base/sizes.h"
#include "base/system/mac_memory.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

// Returns nothing if the file is missing or says "max" or -1.
std::optional<size_t> ReadNumber(const fs::path& file, int index = 0) {
  std::ifstream in(file);
  long long value = -1;
  for (int i = 0; i <= index; ++i) in >> value;
  if (!in || value < 0) return std::nullopt;
  return value;
}

// Reads one number from a file of "key number" lines.
std::optional<size_t> ReadField(const fs::path& file, std::string_view key) {
  std::ifstream in(file);
  for (std::string line; std::getline(in, line);) {
    std::istringstream words(line);
    std::string name;
    size_t value = 0;
    if (words >> name >> value && name == key) return value;
  }
  return std::nullopt;
}

void Tighten(std::optional<size_t>& limit, size_t value) {
  limit = std::min(limit.value_or(value), value);
}

void ApplyMemoryLimit(const fs::path& group, const char* limit_file, const char* usage_file,
                      const std::string& stat_prefix, GroupLimits& limits) {
  const std::optional<size_t> limit = ReadNumber(group / limit_file);
  if (!limit) return;
  // A group's usage includes the page cache, which the kernel can reclaim.
  const size_t cache = ReadField(group / "memory.stat", stat_prefix + "inactive_file").value_or(0) +
                       ReadField(group / "memory.stat", stat_prefix + "active_file").value_or(0);
  const size_t usage = ReadNumber(group / usage_file).value_or(0);
  const size_t held = usage - std::min(usage, cache);
  Tighten(limits.free_memory_bytes, *limit - std::min(*limit, held));
}

void ApplyCpuQuota(std::optional<size_t> quota, std::optional<size_t> period, GroupLimits& limits) {
  if (quota && period && *period > 0) Tighten(limits.cores, DivideUp(*quota, *period));
}

void ApplyGroup(const fs::path& group, GroupLimits& limits) {
  ApplyMemoryLimit(group, "memory.max", "memory.current", "", limits);
  ApplyMemoryLimit(group, "memory.high", "memory.current", "", limits);
  ApplyMemoryLimit(group, "memory.limit_in_bytes", "memory.usage_in_bytes", "total_", limits);
  ApplyCpuQuota(ReadNumber(group / "cpu.max"), ReadNumber(group / "cpu.max", 1), limits);
  ApplyCpuQuota(ReadNumber(group / "cpu.cfs_quota_us"), ReadNumber(group / "cpu.cfs_period_us"),
                limits);
}

#ifdef __APPLE__

// Reads a sysctl, or returns zero if there is no such setting.
template <typename Value>
Value ReadSetting(const std::string& name) {
  Value value{};
  size_t size = sizeof value;
  return sysctlbyname(name.c_str(), &value, &size, nullptr, 0) == 0 ? value : Value{};
}

std::string ReadTextSetting(const std::string& name) {
  return ReadSetting<std::array<char, 256>>(name).data();
}

MacMemory ReadMacMemory() {
  const size_t installed = ReadSetting<uint64_t>("hw.memsize");
  static const mach_port_t kHost = mach_host_self();  // Each call adds a reference to the port.
  vm_statistics64_data_t pages{};
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  if (host_statistics64(kHost, HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &count) !=
      KERN_SUCCESS) {
    return {.installed_bytes = installed, .free_bytes = installed / 2};
  }
  const size_t page = vm_kernel_page_size;
  return {
      .installed_bytes = installed,
      .free_bytes = (pages.free_count - std::min(pages.free_count, pages.speculative_count)) * page,
      .file_bytes = pages.external_page_count * page,
      .anonymous_bytes = pages.internal_page_count * page,
      .purgeable_bytes = pages.purgeable_count * page,
      .compressor_bytes = pages.compressor_page_count * page};
}

int ReadPressureLevel() { return ReadSetting<int>("kern.memorystatus_vm_pressure_level"); }

size_t SystemAvailableBytes() { return AvailableBytes(ReadMacMemory()); }

// Performance level 0 is the fastest. Some chips have two fast levels and no efficiency cores.
size_t AllowedCores() {
  size_t cores = 0;
  for (int level = 0, levels = ReadSetting<int>("hw.nperflevels"); level < levels; ++level) {
    const std::string prefix = "hw.perflevel" + std::to_string(level);
    const std::string kind = ReadTextSetting(prefix + ".name");
    if (level > 0 && (kind.empty() || kind == "Efficiency")) break;
    cores += ReadSetting<int>(prefix + ".logicalcpu");
  }
  return cores > 0 ? cores : std::thread::hardware_concurrency();
}

task_vm_info_data_t TaskInfo() {
  task_vm_info_data_t info{};
  mach_msg_type_number_t count = TASK_VM_INFO_COUNT;
  task_info(mach_task_self(), TASK_VM_INFO, reinterpret_cast<task_info_t>(&info), &count);
  return info;
}

#else

std::optional<size_t> ReadAvailableKib() { return ReadField("/proc/meminfo", "MemAvailable:"); }

size_t SystemAvailableBytes() {
  const std::optional<size_t> available = ReadAvailableKib();
  return available ? *available * kKiB : sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

size_t AllowedCores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return std::thread::hardware_concurrency();
  return CPU_COUNT(&cores);
}

#endif

size_t WithinGroups(size_t bytes) {
  return std::min(bytes, ReadGroupLimits("/").free_memory_bytes.value_or(bytes));
}

}  // namespace

GroupLimits ReadGroupLimits(const fs::path& root) {
  GroupLimits limits;
  std::ifstream memberships(root / "proc/self/cgroup");
  // Each line is "id:controllers:path". Version 2 names no controllers.
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    fs::path group = root / "sys/fs/cgroup" / controllers;
    ApplyGroup(group, limits);
    for (const fs::path& step : fs::path(path).relative_path()) ApplyGroup(group /= step, limits);
  }
  return limits;
}

size_t AvailableMemoryBytes() { return WithinGroups(SystemAvailableBytes()); }

size_t UsableCores() {
  const size_t allowed = AllowedCores();
  return std::max<size_t>(1, std::min(allowed, ReadGroupLimits("/").cores.value_or(allowed)));
}

#ifdef __APPLE__

size_t MostDefaultRamBytes() { return MostDefaultBytes(ReadMacMemory()); }

MemoryPressure ReadMemoryPressure(size_t /*budget_bytes*/) {
  return PressureOfMac(ReadMacMemory(), ReadPressureLevel());
}

std::string DescribeMemoryCounts() {
  const MacMemory memory = ReadMacMemory();
  return fmt::format(
      "free {}, files {}, anonymous {}, purgeable {}, compressor {}, pressure level {}",
      FormatBytes(memory.free_bytes), FormatBytes(memory.file_bytes),
      FormatBytes(memory.anonymous_bytes), FormatBytes(memory.purgeable_bytes),
      FormatBytes(memory.compressor_bytes), ReadPressureLevel());
}

std::string ProcessorName() {
  const std::string name = ReadTextSetting("machdep.cpu.brand_string");
  return name.empty() ? "unknown" : name;
}

fs::path ProgramPath() {
  uint32_t size = 0;
  _NSGetExecutablePath(nullptr, &size);
  std::string path(size, '\0');
  if (_NSGetExecutablePath(path.data(), &size) != 0) return {};
  std::error_code ignored;
  return fs::canonical(path.c_str(), ignored);
}

// resident_size would leave out what is compressed, and what the GPU's driver holds for us.
size_t ResidentBytes() { return TaskInfo().phys_footprint; }

size_t PeakResidentBytes() { return TaskInfo().ledger_phys_footprint_peak; }

#else

size_t MostDefaultRamBytes() { return SIZE_MAX; }

std::string DescribeMemoryCounts() { return ""; }

// A server may be out of file descriptors. The free pages alone would then look like a shortage.
MemoryPressure ReadMemoryPressure(size_t budget_bytes) {
  const std::optional<size_t> available = ReadAvailableKib();
  if (!available) return {};
  return PressureOfAvailable(WithinGroups(*available * kKiB), budget_bytes);
}

std::string ProcessorName() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown";
}

fs::path ProgramPath() {
  std::error_code ignored;
  return fs::read_symlink("/proc/self/exe", ignored);
}

size_t ResidentBytes() { return ReadField("/proc/self/status", "VmRSS:").value_or(0) * kKiB; }

size_t PeakResidentBytes() {
  // getrusage comes second because its figure survives exec, and so may be the parent's.
  if (const auto peak = ReadField("/proc/self/status", "VmHWM:")) return *peak * kKiB;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * kKiB;
}

#endif

void ReturnFreedMemory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace deltafin
