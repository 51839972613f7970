#include "cli/reports/kernel_report.h"

namespace deltafin::cli {

api::Json ToJson(const measure::KernelReport& report) {
  api::Json json = {{"device", report.device},
                    {"memory_gb_s", report.memory_gb_s},
                    {"peak_gmac_s", report.peak_gmac_s},
                    {"decoding_gb_s", report.decoding_gb_s},
                    {"decoding_gb_s_per_core", report.decoding_gb_s_per_core}};
  for (const measure::KernelSpeed& kernel : report.kernels) {
    json["kernels"].push_back({{"weights", kernel.weights},
                               {"rows", kernel.rows},
                               {"gb_s", kernel.gb_s},
                               {"gmac_s", kernel.gmac_s}});
  }
  return json;
}

api::Json ToJson(const measure::DeviceSpeeds& speeds) {
  api::Json json = {{"device", speeds.device},
                    {"working_set_bytes", speeds.working_set_bytes},
                    {"copy_gb_s", speeds.copy_gb_s},
                    {"round_trip_s", speeds.round_trip_s},
                    {"kernels", api::Json::array()}};
  for (const measure::OperationSpeed& kernel : speeds.kernels) {
    json["kernels"].push_back(
        {{"operation", kernel.operation},
         {"weights", kernel.weights.empty() ? api::Json() : api::Json(kernel.weights)},
         {"shape", kernel.shape},
         {"rows", kernel.rows},
         {"is_reduced", kernel.is_reduced},
         {"seconds", kernel.seconds},
         {"gb_s", kernel.gb_s},
         {"gmac_s", kernel.gmac_s}});
  }
  return json;
}

}  // namespace deltafin::cli
