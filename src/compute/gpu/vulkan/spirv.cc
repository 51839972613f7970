#include "compute/gpu/vulkan/spirv.h"

#include <initializer_list>
#include <set>

#include "base/error.h"

namespace deltafin::vulkan {
namespace {

using Instruction = std::span<const uint32_t>;

// The numbers of the SPIR-V specification.
constexpr size_t kHeaderWords = 5;
constexpr uint32_t kOpExtInst = 12;
constexpr uint32_t kOpEntryPoint = 15;
constexpr uint32_t kOpExecutionMode = 16;
constexpr uint32_t kOpCapability = 17;
constexpr uint32_t kOpTypeVoid = 19;
constexpr uint32_t kOpTypeForwardPointer = 39;
constexpr uint32_t kOpDecorate = 71;
constexpr uint32_t kOpFNegate = 127;
constexpr uint32_t kOpFAdd = 129;
constexpr uint32_t kOpFSub = 131;
constexpr uint32_t kOpFMul = 133;
constexpr uint32_t kOpFDiv = 136;
constexpr uint32_t kOpFRem = 140;  // Then come FMod, and the products of vectors and matrices.
constexpr uint32_t kOpDot = 148;
constexpr uint32_t kGlslFma = 50;
constexpr uint32_t kNoContraction = 42;

struct ExecutionMode {
  uint32_t number;
  uint32_t capability;
};
constexpr ExecutionMode kDenormFlushToZero = {4460, 4465};
constexpr ExecutionMode kSignedZeroInfNanPreserve = {4461, 4466};

uint32_t OpcodeOf(Instruction instruction) { return instruction[0] & 0xFFFF; }

std::vector<Instruction> SplitIntoInstructions(std::span<const uint32_t> words) {
  std::vector<Instruction> instructions;
  while (!words.empty()) {
    const size_t length = words[0] >> 16;
    DELTAFIN_ASSERT(length > 0 && length <= words.size());
    instructions.push_back(words.first(length));
    words = words.subspan(length);
  }
  return instructions;
}

bool IsFloatOperation(Instruction instruction) {
  const uint32_t opcode = OpcodeOf(instruction);
  // GLSL's is the only extended set in the kernels.
  if (opcode == kOpExtInst) return instruction[4] == kGlslFma;
  return opcode == kOpFNegate || opcode == kOpFAdd || opcode == kOpFSub || opcode == kOpFMul ||
         opcode == kOpFDiv || (opcode >= kOpFRem && opcode <= kOpDot);
}

std::set<uint32_t> FindUnmarkedResults(const std::vector<Instruction>& instructions) {
  std::set<uint32_t> results;
  for (const Instruction instruction : instructions) {
    if (IsFloatOperation(instruction)) results.insert(instruction[2]);
  }
  for (const Instruction instruction : instructions) {
    if (OpcodeOf(instruction) == kOpDecorate && instruction[2] == kNoContraction)
      results.erase(instruction[1]);
  }
  return results;
}

}  // namespace

std::vector<uint32_t> PinArithmetic(std::span<const uint32_t> module, const FloatModes& modes) {
  const std::vector<Instruction> instructions = SplitIntoInstructions(module.subspan(kHeaderWords));
  std::set<uint32_t> unmarked = FindUnmarkedResults(instructions);

  std::vector<uint32_t> out(module.begin(), module.begin() + kHeaderWords);
  const auto emit = [&](uint32_t opcode, std::initializer_list<uint32_t> operands) {
    out.push_back(static_cast<uint32_t>(operands.size() + 1) << 16 | opcode);
    out.insert(out.end(), operands);
  };
  if (modes.flush_floats) emit(kOpCapability, {kDenormFlushToZero.capability});
  if (modes.preserve_special_floats || modes.preserve_special_doubles)
    emit(kOpCapability, {kSignedZeroInfNanPreserve.capability});

  // A module's sections have a fixed order: modes follow the entry point, and types the
  // decorations.
  for (const Instruction instruction : instructions) {
    const uint32_t opcode = OpcodeOf(instruction);
    if (opcode >= kOpTypeVoid && opcode <= kOpTypeForwardPointer) {
      for (const uint32_t result : unmarked) emit(kOpDecorate, {result, kNoContraction});
      unmarked.clear();
    }
    out.insert(out.end(), instruction.begin(), instruction.end());
    if (opcode != kOpEntryPoint) continue;
    const uint32_t entry = instruction[2];
    if (modes.flush_floats) emit(kOpExecutionMode, {entry, kDenormFlushToZero.number, 32});
    if (modes.preserve_special_floats)
      emit(kOpExecutionMode, {entry, kSignedZeroInfNanPreserve.number, 32});
    if (modes.preserve_special_doubles)
      emit(kOpExecutionMode, {entry, kSignedZeroInfNanPreserve.number, 64});
  }
  return out;
}

}  // namespace deltafin::vulkan
