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

// K3's attention matrices stay whole; its dense layer and its head are cut.
inline constexpr size_t kSpinePieceBytes = 192 * kMiB;
// A read of some values brings at most this much more at either end.
inline constexpr size_t kValueGranuleBytes = 32 * kKiB;

// Where matrices lie in one piece of memory.
struct WeightLayout {
  struct Matrix {
    MatrixShape shape;
    size_t values = 0;
    size_t scales = 0;
  };
  std::vector<Matrix> matrices;
  size_t bytes = 0;
};

// Weights that are read together, and the image that the reads give.
struct StoredWeights {
  std::vector<io::BlockRead> reads;
  WeightLayout layout;
  // If set, the scales of all matrices follow one another in the image, and the reads put only this
  // many bytes at their start: the scales' packed form, which must then be expanded over them.
  std::optional<size_t> packed_scales;

  // Without what alignment adds.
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
  size_t offset = 0;    // Of the first value, in the image.
  bool is_f32 = false;  // Otherwise BF16.
};

// Several of those, read into one image.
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

// The first rows of the pieces into which a BF16 matrix is cut, and last its number of rows.
std::vector<size_t> CutRows(const TensorSpec& matrix, size_t piece_bytes);

// What a checkpoint and a store each know of their own layout. Any thread may call it.
class Locator {
 public:
  virtual ~Locator() = default;
  // Any matrix but the embedding. A store keeps the cuts that it was made with.
  virtual std::vector<StoredRows> LocateMatrix(const TensorSpec& matrix,
                                               size_t piece_bytes) const = 0;
  // The embedding, or a tensor that is no matrix.
  virtual StoredValues LocateValues(TensorId id, size_t first, size_t count) const = 0;
  // Throws kNotFound for one that a store does not hold.
  virtual StoredWeights LocateExpert(size_t expert_number) const = 0;
  // The same, but one that is not held has the usual image, and no reads.
  virtual StoredWeights SketchExpert(size_t expert_number) const {
    return LocateExpert(expert_number);
  }
  // No expert's image is larger.
  virtual size_t LargestExpertBytes() const = 0;
};

// Puts experts on the drives of a store that does not hold them all. One thread calls it.
class ExpertSupply {
 public:
  struct Order {
    size_t layer = 0;
    std::vector<size_t> expert_numbers;  // Of that layer.
    // By which room is made: the lowest go first. It is called on other threads.
    std::function<float(size_t expert_number)> worth;
    const Cancellation* cancellation = nullptr;
  };
  struct Counts {
    uint64_t experts = 0;
    uint64_t bytes = 0;
  };

  virtual ~ExpertSupply() = default;
  // Returns when they can be located. What this layer and the next have on the drives then stays in
  // place until the next call, or Release().
  virtual void Provide(const Order& order) = 0;
  virtual void Release() noexcept = 0;
  // The most memory that it takes beyond what it has at first.
  virtual size_t working_bytes() const = 0;
  // What it has fetched.
  virtual Counts counts() const = 0;
};

// Where each tensor and each expert of a model lies on the drives.
struct Catalog {
  ModelConfig config;
  io::FileTable table;
  Encoding expert_encoding = Encoding::kMxfp4;
  // From the config and the sizes of the shards, so a checkpoint and its store have the same.
  uint64_t identity = 0;
  Provenance provenance;
  std::shared_ptr<const Locator> locator;
  std::shared_ptr<ExpertSupply> supply;  // Null if there is nothing to fetch.
  ExpertShare share;                     // Nothing outside it may be located.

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
  StoredWeights SketchExpert(size_t number) const { return locator->SketchExpert(number); }
  size_t LargestExpertBytes() const { return locator->LargestExpertBytes(); }
};

}  // namespace deltafin
