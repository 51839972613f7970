#pragma once

#include <map>
#include <vector>

#include "base/token.h"
#include "compute/backend.h"
#include "format/catalog.h"
#include "io/reader/reader.h"

namespace deltafin {

// The embedding table stays on the drives: a token needs 14 kB of K3's 2.3 GB.
class Embedding {
 public:
  Embedding(const Catalog& catalog, io::Reader& reader, Backend& backend);

  static size_t HostBytes(const ModelConfig& config);

  // Reads each token's embedding once, and writes it to each of its rows of `out`.
  void Fetch(const std::map<TokenId, std::vector<size_t>>& rows_by_token, Rows out);

 private:
  const Catalog& catalog_;
  io::Reader& reader_;
  Backend& backend_;
  Buffer buffer_;
};

}  // namespace deltafin
