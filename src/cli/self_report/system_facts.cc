#include "cli/self_report/system_facts.h"

#include <fmt/ranges.h>
#include <sys/utsname.h>
#include <unistd.h>

#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include <array>
#include <fstream>
#include <thread>

#include "base/sizes.h"
#include "base/strings.h"
#include "base/system/machine.h"
#include "compute/devices.h"
#include "engine/loading/ram_budget.h"

namespace deltafin::cli {
namespace {

#ifdef __APPLE__

std::string NameOfSystem() {
  const auto ask = [](const char* name) {
    std::array<char, 256> text = {};
    size_t size = text.size() - 1;
    return std::string(sysctlbyname(name, text.data(), &size, nullptr, 0) == 0 ? text.data() : "?");
  };
  return fmt::format("macOS {} ({}) on {}", ask("kern.osproductversion"), ask("kern.osversion"),
                     ask("hw.model"));
}

#else

std::string NameOfSystem() {
  std::ifstream release("/etc/os-release");
  for (std::string line; std::getline(release, line);) {
    if (std::string_view name = line; Consume(name, "PRETTY_NAME="))
      return ReplaceAll(name, "\"", "");
  }
  return "unknown";
}

#endif

}  // namespace

Finding DescribeSystem() {
  utsname names = {};
  uname(&names);
  const std::string system = NameOfSystem();
  const std::string kernel =
      fmt::format("{} {} {}", +names.sysname, +names.release, +names.machine);
  const size_t cores = std::thread::hardware_concurrency();
  const size_t ram_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  const size_t free_bytes = AvailableMemoryBytes();
  const std::string counts = DescribeMemoryCounts();
  return {fmt::format("System    {}; {}\nChip      {}; {}, {} used; {}\nMemory    {}, {} free; "
                      "--ram is {} by default\n{}"
                      "Compiler  {}\n",
                      system, kernel, ProcessorName(), Counted(cores, "core"), UsableCores(),
                      fmt::join(CpuTargets(), ", "), FormatBytes(ram_bytes),
                      FormatBytes(free_bytes), FormatBytes(DefaultRamBytes()),
                      counts.empty() ? "" : fmt::format("Pages     {}\n", counts), __VERSION__),
          {{"system", system},
           {"kernel", kernel},
           {"cpu", ProcessorName()},
           {"cores", cores},
           {"used_cores", UsableCores()},
           {"cpu_targets", CpuTargets()},
           {"ram_bytes", ram_bytes},
           {"free_ram_bytes", free_bytes},
           {"default_ram_bytes", DefaultRamBytes()},
           {"compiler", __VERSION__}}};
}

}  // namespace deltafin::cli
