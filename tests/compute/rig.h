#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compute/host_data.h"
#include "support/backends.h"

namespace deltafin {

// A back end under test, and data in its memory that lives as long as it does.
class Rig {
 public:
  enum class Layout {
    kAligned,    // Rows start at multiples of 128 bytes, with poison between them.
    kUnaligned,  // For the arguments that may have any alignment.
    kDense,
  };

  Rig(const TestBackend& backend, size_t widest_row, size_t threads = 3);

  Backend& backend() const { return *backend_; }
  Backend* operator->() const { return backend_.get(); }

  Rows Put(const HostRows& rows, Layout layout = Layout::kAligned);
  Rows PutPositions(const Positions& positions);
  float* PutDense(const HostRows& rows) { return Put(rows, Layout::kDense).data; }
  // Copies a matrix to the back end, at an odd address if it takes any alignment.
  WeightView Put(const HostMatrix& matrix);
  CodedExpert PutCoded(std::span<const std::byte> coded, size_t groups);
  // Splits a KV cache into its blocks. The rest of the last is poison.
  std::vector<const float*> PutCache(const HostRows& cache, CacheType type = CacheType::kF32);
  Rows Poisoned(size_t count, size_t width, Layout layout = Layout::kAligned);

  // Reads back rows from Put or Poisoned, or slices. Fails the test if the padding was written.
  HostRows Get(Rows rows) const;

  // Runs ScorePositions for the last rows of the cache. What a row does not see is set to zero.
  HostRows Score(const MlaShape& shape, const HostRows& queries, const HostRows& gates,
                 const HostRows& cache);
  // Runs ChoosePositions, for rows of which the last sees all of the scores.
  Positions Choose(const HostRows& scores, size_t count);

 private:
  const std::byte* PutBytes(std::span<const std::byte> bytes, size_t offset);

  std::unique_ptr<Backend> backend_;
  std::vector<Buffer> buffers_;
};

// Calls run(first, size) for consecutive pieces of many sizes that make up `count` rows.
void ForUnevenPieces(size_t count, const std::function<void(size_t first, size_t size)>& run);

}  // namespace deltafin
