#pragma once

// K3's heavy operations on random data, for timing any back end.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "compute/backend.h"

namespace deltafin::measure {

inline constexpr size_t kK3Hidden = 7168;
inline constexpr size_t kK3TopK = 16;
inline constexpr size_t kK3ExpertWidth = 3584;
inline constexpr size_t kK3ExpertHidden = 3072;
inline constexpr KdaShape kK3Kda = {96, 128, 4, -5.0F, 1e-5F};
inline constexpr MlaShape kK3Mla = {96, 512, 128, 64, 128};
inline constexpr IndexerShape kK31Indexer = {32, 128, 2048};
inline constexpr size_t kK3WidestRow = size_t{96} * (512 + 64);

// Random words in a back end's pool. Each call takes the next part, which has left the caches if
// the region is far larger than they are.
class Region {
 public:
  // `make_word` turns random bits into a word.
  Region(Backend& backend, size_t bytes, const std::function<uint32_t(uint32_t)>& make_word);

  std::span<std::byte> all() const { return {buffer_.data(), buffer_.size()}; }
  std::byte* Next(size_t bytes);
  float* NextFloats(size_t count) { return reinterpret_cast<float*>(Next(count * sizeof(float))); }
  Rows NextRows(size_t count, size_t width) {
    return Rows::Dense(NextFloats(count * width), count, width);
  }

 private:
  Buffer buffer_;
  size_t next_ = 0;
};

// The bytes of each region.
struct RegionSizes {
  size_t bf16 = 0;
  size_t codes = 0;  // The values of the other encodings.
  size_t scales = 0;
  size_t inputs = 0;
  size_t outputs = 0;
};

// A call that queues one operation, and the work that it does. It must not outlive its workload.
struct Operation {
  std::function<void()> queue;
  size_t bytes = 0;
  size_t multiply_adds = 0;
};

class OperationWorkload {
 public:
  // The back end must outlive the workload, and take rows of kK3WidestRow.
  OperationWorkload(Backend& backend, const RegionSizes& sizes);

  // Each call of these three reads other weights.
  Operation MatMul(MatrixShape shape, size_t rows, double escapes_per_1024);
  // Every row chooses all of the experts.
  Operation RunExperts(size_t experts, size_t hidden, size_t rows, bool is_coded);
  Operation DecodeExperts(size_t experts, size_t hidden);
  Operation RunKda(const KdaShape& shape, size_t rows);
  // The rows are the last of `positions`, which is a multiple of kCacheBlockPositions.
  Operation Attend(const MlaShape& shape, size_t rows, size_t positions);

  // The seconds of each call, when that many are queued and then awaited.
  double TimeQueue(const std::function<void()>& call, size_t calls);
  // The median of five queues of about `queue_s`, after two that warm up.
  double Time(const std::function<void()>& call, double queue_s);
  // How many calls Time makes, if each takes longer than `queue_s`.
  static constexpr size_t kLeastCalls = 8;

  // Side data, if the matrix is packed. It also gives the shape its number of escapes.
  Buffer ScatterEscapes(MatrixShape& shape, double escapes_per_1024);
  WeightView NextWeights(const MatrixShape& shape, const Buffer& escapes = {});

  Region& bf16() { return bf16_; }
  Region& inputs() { return inputs_; }
  Region& outputs() { return outputs_; }

 private:
  const Bytes& CodedSample(size_t hidden);
  CodedExpert NextCodedExpert(size_t hidden);

  Backend& backend_;
  Region bf16_, codes_, scales_, inputs_, outputs_;
  std::map<size_t, Bytes> coded_samples_;  // By their hidden width.
  std::vector<CodedExpert> coded_copies_;  // Of one sample, in codes_.
  size_t coded_calls_ = 0;
};

}  // namespace deltafin::measure
