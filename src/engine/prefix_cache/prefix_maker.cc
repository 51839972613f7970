#include "engine/prefix_cache/prefix_maker.h"

#include <fmt/format.h>

#include "base/strings.h"
#include "cluster/cluster.h"
#include "compute/arithmetic_version.h"
#include "io/checksum/checksum.h"
#include "runtime/loaded_model.h"

namespace deltafin {

std::string PrefixMaker::Arithmetic() const {
  return fmt::format("{}, version {}", modes, kArithmeticVersion);
}

uint64_t PrefixMaker::Signature() const {
  return io::Checksum(fmt::format("{:016x} {:016x} {}", identity, fingerprint, Arithmetic()));
}

PrefixMaker MakerOf(LoadedModel& model, SpineForm spine) {
  const cluster::Cluster* cluster = model.cluster();
  return {model.catalog().identity,
          cluster != nullptr ? cluster->fingerprint() : model.catalog().provenance.fingerprint,
          fmt::format("{} spine, {} cache", spine == SpineForm::kInt8 ? "int8" : "exact",
                      NameOf(model.config().mla.cache_type))};
}

bool IsEarlierArithmetic(std::string_view arithmetic) {
  int version = 0;
  return ParseInteger(arithmetic.substr(arithmetic.rfind(' ') + 1), version) &&
         version < kArithmeticVersion;
}

}  // namespace deltafin
