#pragma once

#include <memory>
#include <vector>

#include "engine/options.h"
#include "plan/forecast.h"

namespace deltafin {

namespace cluster {
class ExpertHost;
}
namespace io {
class Reader;
}

// Chooses the device, sets the budgets and loads the model. With a link, it becomes rank 0.
std::unique_ptr<LoadedModel> LoadModel(Catalog catalog, const EngineOptions& options);

// Loads a rank that runs only experts. The catalog and the reader must outlive it.
std::unique_ptr<cluster::ExpertHost> LoadExpertHost(const Catalog& catalog, io::Reader& reader,
                                                    const EngineOptions& options);
// Opens the model's files for uncached reads, paced if the options say so.
std::unique_ptr<io::Disk> OpenDisk(const Catalog& catalog, const EngineOptions& options);

// Whether `auto` looks for a GPU, which starts the drivers. It leaves a small model on the CPU.
bool IsWorthAGpu(const Catalog& catalog);

// Times the device of `options`, or each that `auto` may take, and loads the model on it without
// reading the weights. The one that `auto` takes comes first. `ram_bytes` may exceed the machine's.
// Throws what loading would if no device will do. With `times_decoding`, the forecasts' machines
// serve for either form of experts.
std::vector<plan::Forecast> ForecastDevices(const Catalog& catalog, const EngineOptions& options,
                                            size_t ram_bytes, double read_bytes_s,
                                            const plan::Workload& workload,
                                            bool times_decoding = false);
// Puts first the device that `auto` takes.
void RankForecasts(std::vector<plan::Forecast>& forecasts);

}  // namespace deltafin
