#pragma once

// A target gives any bytes to some parsers, and asserts their contracts on what they accept. An
// Error is a refusal, and any other exception a find. CONTRIBUTING.md says how to run them.

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace deltafin::fuzz {

// Each returns whether a parser accepted the input.
bool TrySafetensors(std::string_view input);
bool TryConfig(std::string_view input);
bool TryCodedExpert(std::string_view input);
bool TryManifest(std::string_view input);
bool TrySavedState(std::string_view input);
bool TryTokenizer(std::string_view input);
bool TryRequest(std::string_view input);
bool TryReply(std::string_view input);
bool TrySchema(std::string_view input);
bool TryImage(std::string_view input);

struct Target {
  std::string_view name;
  bool (*accepts)(std::string_view input);
  std::vector<std::string_view> borrowed_seeds;  // Files and folders in tests/data.

  // Inputs that it must accept: those, and the files in tests/fuzz/seeds/NAME.
  std::vector<std::filesystem::path> Seeds() const;
  // Inputs on which it once failed, from tests/fuzz/finds/NAME.
  std::vector<std::filesystem::path> Finds() const;
};

std::span<const Target> Targets();

// False if `parse` throws an Error.
template <typename Parse>
bool Accepts(const Parse& parse) {
  try {
    parse();
    return true;
  } catch (const Error& error) {
    DELTAFIN_ASSERT(*error.what() != '\0');
    return false;
  }
}

// For parsers that take a path. The file is in a folder that lasts as long as the process.
std::filesystem::path WriteScratch(const std::filesystem::path& name, std::string_view bytes);
const std::filesystem::path& ScratchFolder();

// Makes the 8 bytes at `end`, if there are so many, the checksum of those from `start`. No mutation
// would get past a checksum otherwise.
void Seal(std::string& bytes, size_t start, size_t end);

}  // namespace deltafin::fuzz
