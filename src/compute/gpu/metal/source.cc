#include "compute/gpu/metal/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "base/error.h"

namespace deltafin::metal {
namespace {

struct Text {
  std::string_view source;
  std::string_view content;
};

// The literals carry their lengths, since counting them would exceed Clang's limit on steps.
using namespace std::string_view_literals;
constexpr std::array kTexts = {
#include "metal_texts.inc"
};

}  // namespace

std::string SourceOf(gpu::Kernel kernel, Build build) {
  const gpu::KernelInfo& info = gpu::kKernels.at(static_cast<size_t>(kernel));
  const auto* const text = std::ranges::find(kTexts, info.source, &Text::source);
  DELTAFIN_ASSERT(text != kTexts.end());
  return fmt::format("#define VARIANT_0 {}u\n#define VARIANT_1 {}u\n#define FLUSHES {}\n{}",
                     info.variant[0], info.variant[1], build == Build::kFlushing, text->content);
}

}  // namespace deltafin::metal
