#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace deltafin {

// A file of the original checkpoint.
struct ModelFile {
  std::string name;  // Relative to the checkpoint's folder.
  uint64_t bytes = 0;
  // A checksum of sampled parts, which tells the file from another model's. 0 if from the hub.
  uint64_t sample = 0;
  // Set if the store's folder has a plain copy, as of the config and the tokenizer.
  std::optional<uint64_t> copy_checksum;
  bool is_shard = false;
  // The hexadecimal SHA-256, or Git's SHA-1 where the hub gave that. Empty until a file from a
  // checkpoint has been hashed.
  std::string digest;
  bool is_damaged = false;  // The stored bytes of this shard were found not to have that digest.
};

}  // namespace deltafin
