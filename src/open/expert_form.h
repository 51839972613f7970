#pragma once

#include <optional>

#include "format/catalog.h"

namespace deltafin {

// How routed experts lie on the drives, and so in the caches.
enum class ExpertForm { kPlain, kCoded };

inline const char* NameOf(ExpertForm form) {
  return form == ExpertForm::kCoded ? "coded" : "plain";
}

// What --experts asks for.
enum class ExpertChoice { kAuto, kCoded, kPlain };

// Nothing for `auto`.
inline std::optional<ExpertForm> FormOf(ExpertChoice choice) {
  if (choice == ExpertChoice::kAuto) return std::nullopt;
  return choice == ExpertChoice::kCoded ? ExpertForm::kCoded : ExpertForm::kPlain;
}

inline bool CanCodeExperts(const Catalog& catalog) {
  return catalog.expert_count() > 0 && catalog.expert_encoding == Encoding::kMxfp4;
}

// The form of most of the catalog's experts.
inline ExpertForm FormOfExperts(const Catalog& catalog) {
  const bool is_coded = CanCodeExperts(catalog) && catalog.UsualExpert().layout.coded_bytes > 0;
  return is_coded ? ExpertForm::kCoded : ExpertForm::kPlain;
}

}  // namespace deltafin
