#pragma once

namespace deltafin {

// How the spine's matrices are kept in memory.
enum class SpineForm {
  kExact,  // Losslessly packed, where that helps.
  kBf16,   // As released.
  kInt8,   // Rounded: the one lossy mode.
};

}  // namespace deltafin
