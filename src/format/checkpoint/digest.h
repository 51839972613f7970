#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "format/checkpoint/model_file.h"

struct evp_md_ctx_st;

namespace deltafin {

// Whether the text is a SHA-256 or a Git SHA-1 in lower-case hexadecimal.
bool IsDigest(std::string_view text);

// The digest in lower-case hexadecimal.
std::string Sha256(std::string_view bytes);

// Hashes a file's bytes with the algorithm of its known digest, or with SHA-256 if it has none.
class FileDigest {
 public:
  explicit FileDigest(const ModelFile& file);

  void Add(std::span<const std::byte> bytes);
  // Call either Finish or Matches, once, after all bytes.
  std::string Finish();
  bool Matches() { return Finish() == expected_; }

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
  std::string expected_;
};

}  // namespace deltafin
