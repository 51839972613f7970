// Finds out how a driver rounds, since none promises all that the arithmetic needs.

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <vector>

#include "compute/arithmetic/scalar.h"
#include "compute/gpu/context.h"

namespace deltafin::gpu {
namespace {

using Operands = std::array<float, 4>;
using Results = std::array<float, kPrimitiveResults>;

// What primitives.comp computes.
Results ExpectedOf(const Operands& operands) {
  using namespace scalar;  // NOLINT(google-build-using-namespace)
  const auto [a, b, c, d] = operands;
  return {Fma(a, b, c), Add(Mul(a, d), c),  Sub(a, c),       Fma(b, c, Negate(Mul(b, c))),
          Mul(a, c),    IfLess(a, c, 1, 2), Exponentiate(d), Fma(c, d, 0)};
}

// Zeros, subnormals, values whose products or differences are subnormal, and ordinary ones.
std::vector<Operands> DrawOperands(size_t count) {
  constexpr std::array<uint32_t, 8> kExponents = {0, 1, 60, 126, 127, 127, 128, 131};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): every run tests the same.
  std::vector<Operands> all(count);
  for (Operands& operands : all) {
    for (float& operand : operands) {
      const uint32_t kept = random() % 16 == 0 ? 0x80000000 : 0x807FFFFF;
      const uint32_t exponent = kExponents.at(random() % kExponents.size());
      operand = scalar::FromBits((random() & kept) | exponent << 23);
    }
  }
  // Rounding this sum to a double first would make it a tie.
  all.front() = {1 + 0x1p-12F, 1 + 0x1p-12F, 0x1p-80F, 1};
  return all;
}

}  // namespace

bool HasExactPrimitives(Gpu& gpu) {
  constexpr size_t kGroups = 32;
  const std::vector<Operands> operands = DrawOperands(kGroups * kThreads);
  const SharedBuffer sent = gpu.AllocateShared(operands.size() * sizeof(Operands));
  const SharedBuffer received = gpu.AllocateShared(operands.size() * sizeof(Results));
  std::ranges::copy(std::as_bytes(std::span(operands)), sent.data.get());
  Run(gpu, Kernel::kPrimitives, {kGroups}, PrimitivesArguments{sent.address, received.address});
  gpu.Submit()->Wait();

  std::vector<Results> expected(operands.size());
  std::ranges::transform(operands, expected.begin(), ExpectedOf);
  const auto bytes = std::as_bytes(std::span(expected));
  return std::equal(bytes.begin(), bytes.end(), received.data.get());
}

}  // namespace deltafin::gpu
