#include "plan/form_choice.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "open/nominal_catalog.h"
#include "runtime/loaded_model.h"

namespace deltafin::plan {
namespace {

// Reading a smaller expert takes little more than the drive's latency.
constexpr size_t kLeastCodedExpertBytes = kMiB;

// A smaller model that fits in memory stands in for K3, of whose experts 128 GB cache about this
// share.
constexpr size_t kExpertsOfK3 = 92 * 896;
constexpr double kCachedShareOfK3 = 1.0 / 32;

// A token must gain this share of its time, and this share of the time that the drives are spared.
// The first is low because a streamed spine can take three quarters of a token in either form.
constexpr double kLeastGainOfToken = 0.01;
constexpr double kLeastGainOfSparedReads = 1.0 / 3;

Forecast ForecastForm(ExpertForm form, const Forecast& timed, const Job& job, size_t cache_bytes) {
  const Catalog catalog = WithTypicalExperts(job.catalog, form);
  const size_t tokens = std::min(kUsualPromptTokens, job.workload.context);
  const Job usual = {catalog, {tokens, tokens, job.workload.network}, job.spine, cache_bytes};
  return ForecastTimes(*LoadOnNominal(timed.machine, usual),
                       SpeedsForJob(timed.speeds, job.catalog, usual), usual.workload);
}

// The coded bytes that are decoded and multiplied by one row, with nothing else to do.
struct CodedRates {
  CodedRates(const Machine& machine, const Catalog& catalog) {
    const WeightLayout coded = WithTypicalExperts(catalog, ExpertForm::kCoded).UsualExpert().layout;
    for (const Processor& processor : machine.processors) {
      (processor.kind == Processor::Kind::kCpu ? cpu_gb_s : gpus_gb_s) +=
          coded.coded_bytes / processor.speeds.RunExpert(coded, 1) / 1e9;
    }
  }

  std::string Describe() const {
    std::vector<std::string> rates;
    for (const auto& [name, gb_s] : {std::pair("GPU", gpus_gb_s), std::pair("CPU", cpu_gb_s)}) {
      if (gb_s > 0) rates.push_back(fmt::format("{:.1f} GB/s on the {}", gb_s, name));
    }
    return fmt::to_string(fmt::join(rates, " and "));
  }

  double gpus_gb_s = 0;
  double cpu_gb_s = 0;
};

}  // namespace

std::optional<FormChoice> ChooseFormUntimed(const Catalog& catalog) {
  if (!CanCodeExperts(catalog))
    return FormChoice{.reason = "Experts are plain, since only MXFP4 ones can be coded."};
  const size_t bytes = catalog.UsualExpert().stored_bytes();
  if (bytes >= kLeastCodedExpertBytes) return std::nullopt;
  return FormChoice{.reason = fmt::format("Experts are plain, since at {} each they are too small "
                                          "for coding to shorten a read.",
                                          FormatBytes(bytes))};
}

FormChoice ChooseForm(const Forecast& timed, const Job& job, ExpertForm present) {
  if (std::optional<FormChoice> choice = ChooseFormUntimed(job.catalog)) return *choice;
  const size_t experts = job.catalog.expert_count();
  size_t cache_bytes = job.expert_cache_bytes;
  Forecast plain, coded;
  bool stands_in = false;
  try {
    plain = ForecastForm(ExpertForm::kPlain, timed, job, cache_bytes);
    stands_in = plain.cached_experts == experts && experts < kExpertsOfK3;
    if (stands_in) {
      cache_bytes = kCachedShareOfK3 * experts * job.catalog.LargestExpertBytes();
      plain = ForecastForm(ExpertForm::kPlain, timed, job, cache_bytes);
    }
    coded = ForecastForm(ExpertForm::kCoded, timed, job, cache_bytes);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kOutOfMemory) throw;
    return KeepForm(present, error);
  }
  const CodedRates rates(timed.machine, job.catalog);
  const double drives_gb_s = timed.speeds.read_bytes_s / 1e9;
  const std::string reason =
      fmt::format("the drives read {:.4g} GB/s, and coded experts are decoded and multiplied at {}",
                  drives_gb_s, rates.Describe());
  if (rates.gpus_gb_s + rates.cpu_gb_s <= drives_gb_s)
    return {ExpertForm::kPlain, fmt::format("Experts are plain: {}.", reason)};

  const bool is_faster = coded.token.seconds < plain.token.seconds;
  const bool gains = present == ExpertForm::kCoded ? is_faster : IsCodingAClearGain(plain, coded);
  const ExpertForm form = gains ? ExpertForm::kCoded : ExpertForm::kPlain;
  return {form, fmt::format("Experts are {}: {}. With a token's other work{}, that predicts {:.3g} "
                            "tok/s coded and {:.3g} plain{}.",
                            NameOf(form), reason,
                            stands_in ? ", and as few experts cached as K3's would be" : "",
                            1 / coded.token.seconds, 1 / plain.token.seconds,
                            is_faster && !gains ? ", which is no clear gain" : "")};
}

FormChoice KeepForm(ExpertForm present, const std::exception& failure) {
  return {present, fmt::format("Experts are {}, since `plan` cannot compare both forms here: {}.",
                               NameOf(present), failure.what())};
}

bool IsCodingAClearGain(const Forecast& plain, const Forecast& coded) {
  const double gain_s = plain.token.seconds - coded.token.seconds;
  const double spared_s = plain.token.expert_reads_s - coded.token.expert_reads_s;
  return gain_s > kLeastGainOfToken * plain.token.seconds &&
         gain_s > kLeastGainOfSparedReads * spared_s &&
         coded.RequestSeconds() < plain.RequestSeconds();
}

}  // namespace deltafin::plan
