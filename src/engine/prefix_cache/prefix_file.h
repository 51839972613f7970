#pragma once

// The names and contents of saved prefixes' files. docs/internals/formats.md has the format.

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "compute/backend.h"
#include "engine/images/prompt_image.h"
#include "io/files/file.h"

namespace deltafin {

// Names for the prefixes of an input, which must outlive it. They are SHA-256 digests, so that
// no prompt can be made to pass for another.
class PrefixKeys {
 public:
  explicit PrefixKeys(const SequenceInput& input);

  // The key of the first `length` tokens, in hexadecimal.
  std::string Of(size_t length) const;
  size_t size() const { return input_.tokens.size(); }

 private:
  SequenceInput input_;
  std::vector<std::string> block_starts_;  // The key of all that comes before each cache block.
};

struct PrefixHeader {
  uint64_t fingerprint = 0;
  std::string arithmetic;
  std::string name;                 // The file's name, so that it cannot pass for another.
  std::vector<std::string> blocks;  // The files that a state needs.
  size_t logit_count = 0;
};

uint64_t PrefixFileBytes(const PrefixHeader& header, std::span<const Rows> parts);

// The file appears whole or not at all. It is not synced: its checksums tell if power failed.
void WritePrefixFile(const std::filesystem::path& folder, const PrefixHeader& header,
                     std::span<const float> logits, Backend& backend, std::span<const Rows> parts);

// Throws kCorrupt if the file is damaged, and kUnsupported if it is of another version or name.
class PrefixFileReader {
 public:
  explicit PrefixFileReader(const std::filesystem::path& path);

  const PrefixHeader& header() const { return header_; }
  // Fills the parts, and returns the logits.
  std::vector<float> Read(Backend& backend, std::span<const Rows> parts) const;
  // Reads through `fill` in place of the back end's Write.
  std::vector<float> Read(std::span<const Rows> parts,
                          const std::function<void(std::span<const float>, Rows)>& fill) const;

 private:
  void Require(bool is_sound) const;

  io::File file_;
  PrefixHeader header_;
  uint64_t values_at_ = 0;
};

}  // namespace deltafin
