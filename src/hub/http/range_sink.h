#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "hub/http/http.h"

namespace deltafin::hub {

// Consecutive bytes of a file, and the buffers that they fill one after another.
struct FileRange {
  uint64_t offset = 0;
  std::vector<std::span<std::byte>> into;

  size_t bytes() const;
};

// Fills a range from as many replies as it takes, and only from those that are of that range.
class RangeSink {
 public:
  RangeSink(const FileRange& range, uint64_t file_bytes)
      : range_(range), bytes_(range.bytes()), file_bytes_(file_bytes) {}

  // Begins an attempt, and gives the Range header that asks for what is missing.
  std::string BeginAttempt();
  // Takes a part of a successful reply's body. Returns whether more is wanted.
  bool Take(const HttpReply& head, std::span<const std::byte> part);

  size_t filled_bytes() const { return filled_; }
  bool is_full() const { return filled_ == bytes_; }
  // What was wrong with this attempt's reply, if anything.
  const std::string& fault() const { return fault_; }

 private:
  void Examine(const HttpReply& head);
  void Fill(std::span<const std::byte> part);

  const FileRange& range_;
  size_t bytes_;
  uint64_t file_bytes_;
  size_t filled_ = 0;

  // The state of the present attempt.
  size_t filled_before_ = 0;
  bool is_examined_ = false;
  uint64_t to_skip_ = 0;
  uint64_t announced_ = 0;  // What the body still has, by its headers.
  std::string fault_;
};

}  // namespace deltafin::hub
