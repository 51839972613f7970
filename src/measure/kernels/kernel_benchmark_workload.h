#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "compute/backend.h"

namespace deltafin::measure {

// Random weights of K3's shapes in the CPU back end's memory, and the calls that multiply by them.
// Each encoding has about 1 GB, so a sweep finds nothing in a cache. The spine's encodings
// reinterpret the same bytes, each with side data of its own, and so do the two forms of experts.
class KernelWorkload {
 public:
  static constexpr size_t kWidestRow = 12288;

  // The back end must outlive the workload.
  KernelWorkload(Backend& backend, size_t most_rows);

  // Multiplies `rows` rows by every weight of that encoding. MXFP4 is several layers' chosen
  // experts through RunExperts, and the others are a layer's spine through MatMul.
  void Sweep(Encoding encoding, size_t rows);

  // The same for MXFP4, but the experts are coded.
  void SweepCodedExperts(size_t rows) { SweepExperts(rows, /*is_coded=*/true); }
  // Decodes those experts to memory, one after another.
  void DecodeExperts();

  size_t coded_bytes() const;
  size_t weight_count(Encoding encoding) const;
  size_t stored_bytes(Encoding encoding) const;

  std::span<const std::byte> spine_memory() const { return {spine_.data(), spine_.size()}; }

 private:
  void SweepExperts(size_t rows, bool is_coded);
  CodedExpert CodedExpertAt(size_t index) const;

  Backend& backend_;
  Buffer spine_;
  Buffer experts_;
  size_t coded_expert_bytes_ = 0;
  Buffer decoded_;
  Buffer inputs_;
  Buffer outputs_;
  std::vector<std::vector<std::byte>> side_data_;
  std::map<Encoding, std::vector<WeightView>> matrices_;
};

}  // namespace deltafin::measure
