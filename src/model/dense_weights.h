#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compute/backend.h"
#include "open/model_files.h"

namespace deltafin {

// A tensor of a drafter or of the vision tower, and how it is laid out when it is loaded.
struct DenseTensor {
  std::string name;
  Shape shape;  // In the file. A vector is loaded as F32; otherwise [rows, the rest].
  // The file's index for each loaded row or column. Empty keeps all in order; kZero gives zeros.
  std::vector<size_t> rows;
  std::vector<size_t> columns;
  float factor = 1;  // Multiplies a vector's values.

  static constexpr size_t kZero = SIZE_MAX;
};

// A set of DenseTensors, in a few allocations of a back end's memory.
class DenseWeights {
 public:
  // An allocation is larger only for a single tensor. Many drivers allow none above 4 GiB.
  static constexpr size_t kPartBytes = size_t{1} << 30;

  // Throws unless the files have every tensor. Loads nothing yet. The back end must outlive this.
  DenseWeights(std::shared_ptr<const ModelFiles> files, std::vector<DenseTensor> tensors,
               Backend& backend, size_t part_bytes = kPartBytes);

  size_t bytes() const;
  // The host memory that Load takes while it runs.
  size_t staging_bytes() const;
  bool is_loaded() const { return !parts_.empty(); }
  void Load(std::string_view purpose);
  void Unload() { parts_.clear(); }

  WeightView Matrix(const std::string& name) const;
  const float* Vector(const std::string& name) const;
  // Copies one row of a matrix to the host, as F32.
  std::vector<float> Row(const std::string& name, size_t row) const;

 private:
  struct Placed {
    DenseTensor tensor;
    size_t rows = 0;
    size_t columns = 0;
    size_t part = 0;
    size_t offset = 0;
  };

  std::byte* DataOf(const Placed& placed) const {
    return parts_[placed.part].data() + placed.offset;
  }
  void LoadVector(const Placed& placed, std::byte* to) const;
  void ReadRows(const Placed& placed, size_t first, std::span<std::byte> rows) const;
  void UploadMatrix(const Placed& placed, const Buffer& staging, std::byte* to) const;

  std::shared_ptr<const ModelFiles> files_;
  Backend& backend_;
  std::map<std::string, Placed> placed_;
  std::vector<size_t> part_sizes_ = {0};
  size_t largest_bytes_ = 0;
  std::vector<Buffer> parts_;
};

// A back end's scratch memory is sized for K3's `widest_row`. Throws kUnsupported unless that also
// serves another model's cache entries and the inputs of its matrices.
void RequireWithinScratch(const ModelFiles& files, size_t widest_row, size_t entry_width,
                          size_t input_width);

// Fills `cos_sin` with a row of RoPE factors for each position from `first`, for ApplyRope.
void WriteCosSin(Backend& backend, std::span<const float> frequencies, size_t first, Rows cos_sin);

// sum += down(silu(gate(x)) * up(x)), where x is `sum` after post_attention_layernorm.
struct DenseMlp {
  Rows x, gate, up;  // Scratch: `x` is [rows, hidden], and the others are [rows, width].

  // Lists the MLP's matrices and both of the layer's norms.
  static std::vector<DenseTensor> ListTensors(const std::string& layer, size_t hidden,
                                              size_t width);
  void Run(Backend& backend, const DenseWeights& weights, const std::string& layer, float norm_eps,
           Rows sum) const;
};

}  // namespace deltafin
