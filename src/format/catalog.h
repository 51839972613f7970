#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/cancellation.h"
#include "base/sizes.h"
#include "format/config/config.h"
#include "format/expert_share.h"
#include "format/provenance.h"
#include "format/schema.h"
#include "io/disk/disk.h"
#include "io/disk/read_plan.h"
#include "tensor/matrix.h"

namespace deltafin {

// The size at which CutRows splits a matrix. K3's dense layer and head are split; attention is not.
inline constexpr size_t kSpinePieceBytes = 192 * kMiB;
// LocateValues reads at most this much beyond either end of the values asked for.
inline constexpr size_t kValueGranuleBytes = 32 * kKiB;

// Where some matrices lie in one buffer. `values` and `scales` are byte offsets into it.
struct WeightLayout {
  struct Matrix {
    MatrixShape shape;
    size_t values = 0;
    size_t scales = 0;
  };
  std::vector<Matrix> matrices;
  size_t bytes = 0;
  // Unless 0, the buffer starts with a coded expert of this size, and the offsets mean nothing.
  size_t coded_bytes = 0;
};

// Weights that are read together, and their layout in the buffer that the reads fill.
struct StoredWeights {
  std::vector<io::BlockRead> reads;
  WeightLayout layout;
  // If set, the scales of all matrices are contiguous in the buffer, and the reads put only this
  // many bytes at their start: the scales' packed form, which must then be expanded in place.
  std::optional<size_t> packed_scales;

  // The size on the drives, without alignment padding.
  size_t stored_bytes() const;
};

struct StoredRows {
  size_t first_row = 0;
  StoredWeights weights;
};

// Consecutive values of a tensor that is never packed.
struct StoredValues {
  std::vector<io::BlockRead> reads;
  size_t buffer_bytes = 0;
  size_t offset = 0;    // The first value's byte offset in the buffer.
  bool is_f32 = false;  // Otherwise BF16.
};

// Several StoredValues that are read into one buffer.
struct ValueBatch {
  struct Member {
    size_t offset = 0;
    bool is_f32 = false;
  };
  std::vector<io::BlockRead> reads;
  std::vector<Member> members;
  size_t buffer_bytes = 0;

  void Add(const StoredValues& values);
};

// Splits a BF16 matrix by rows. Returns the first row of each piece, and last the number of rows.
std::vector<size_t> CutRows(const TensorSpec& matrix, size_t piece_bytes);

// Maps weights to reads, for a checkpoint or for a store. Any thread may call it.
class Locator {
 public:
  virtual ~Locator() = default;
  // Locates any matrix but the embedding. A store ignores `piece_bytes`, and keeps its own cuts.
  virtual std::vector<StoredRows> LocateMatrix(const TensorSpec& matrix,
                                               size_t piece_bytes) const = 0;
  // Locates values of the embedding, or of a tensor that is not a matrix.
  virtual StoredValues LocateValues(TensorId id, size_t first, size_t count) const = 0;
  // Throws kNotFound for an expert that the store does not hold.
  virtual StoredWeights LocateExpert(size_t expert_number) const = 0;
  // Like LocateExpert, but an absent expert gets the typical layout and no reads.
  virtual StoredWeights LocateOrEstimateExpert(size_t expert_number) const {
    return LocateExpert(expert_number);
  }
  // The buffer size that fits any expert.
  virtual size_t LargestExpertBytes() const = 0;
  // The layout, with no reads, of an expert whose buffer size fits all but a few. Only such experts
  // are cached, so that a rare large one does not set the size of every slot.
  virtual StoredWeights UsualExpert() const { return LocateOrEstimateExpert(0); }
};

// Fetches missing experts onto the drives of a streamed store. One thread calls it.
class ExpertSupply {
 public:
  struct Request {
    size_t layer = 0;
    std::vector<size_t> expert_numbers;  // All are in `layer`.
    // Ranks experts for eviction: the lowest go first. It is called on other threads.
    std::function<float(size_t expert_number)> priority;
    const Cancellation* cancellation = nullptr;
  };
  struct Counts {
    uint64_t experts = 0;
    uint64_t bytes = 0;
  };

  virtual ~ExpertSupply() = default;
  // Returns when the experts can be located. The stored experts of this layer and the next are then
  // safe from eviction until the next call, or Release().
  virtual void Provide(const Request& request) = 0;
  virtual void Release() noexcept = 0;
  // The most memory that fetching takes, beyond what is allocated at the start.
  virtual size_t working_bytes() const = 0;
  // What has been fetched so far.
  virtual Counts counts() const = 0;
};

// Where each tensor and each expert of a model lies on the drives.
struct Catalog {
  ModelConfig config;
  io::FileTable table;
  Encoding expert_encoding = Encoding::kMxfp4;
  // A hash of the config and the shards' sizes, so a checkpoint and its store have the same.
  uint64_t identity = 0;
  Provenance provenance;
  std::shared_ptr<const Locator> locator;
  std::shared_ptr<ExpertSupply> supply;  // Null if there is nothing to fetch.
  ExpertShare share;                     // Nothing outside the share may be located.

  size_t expert_count() const { return config.expert_count(); }
  size_t ExpertNumber(size_t layer, size_t expert) const {
    return config.ExpertNumber(layer, expert);
  }

  std::vector<StoredRows> LocateMatrix(const TensorSpec& matrix, size_t piece_bytes) const {
    return locator->LocateMatrix(matrix, piece_bytes);
  }
  StoredValues LocateValues(TensorId id, size_t first, size_t count) const {
    return locator->LocateValues(id, first, count);
  }
  StoredWeights LocateExpert(size_t number) const { return locator->LocateExpert(number); }
  StoredWeights LocateOrEstimateExpert(size_t number) const {
    return locator->LocateOrEstimateExpert(number);
  }
  size_t LargestExpertBytes() const { return locator->LargestExpertBytes(); }
  StoredWeights UsualExpert() const { return locator->UsualExpert(); }
};

}  // namespace deltafin
