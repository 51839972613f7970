#pragma once

namespace deltafin {

// How the spine's matrices are kept in memory.
enum class SpineForm {
  kExact,  // Losslessly packed, where that helps.
  kBf16,   // As released.
  kInt8,   // Rounded: the one lossy mode.
};

// The form's name, as --spine spells it.
inline const char* NameOf(SpineForm form) {
  if (form == SpineForm::kExact) return "exact";
  return form == SpineForm::kBf16 ? "bf16" : "int8";
}

}  // namespace deltafin
