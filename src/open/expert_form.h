#pragma once

#include "format/catalog.h"

namespace deltafin {

// How routed experts lie on the drives, and so in the caches.
enum class ExpertForm { kPlain, kCoded };

inline const char* NameOf(ExpertForm form) {
  return form == ExpertForm::kCoded ? "coded" : "plain";
}

// The form of most of the catalog's experts.
inline ExpertForm FormOfExperts(const Catalog& catalog) {
  const bool is_coded = catalog.expert_count() > 0 && catalog.UsualExpert().layout.coded_bytes > 0;
  return is_coded ? ExpertForm::kCoded : ExpertForm::kPlain;
}

}  // namespace deltafin
