#include "hub/http/range_sink.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "base/sizes.h"
#include "base/strings.h"

namespace deltafin::hub {
namespace {

// A server that ignores ranges sends the file from its start, which is of use only near that.
constexpr uint64_t kMostSkippedBytes = 16 * kMiB;

// The last byte of "bytes FIRST-LAST/SIZE", if the rest is as expected.
std::optional<uint64_t> ReadLastByte(std::string_view header, uint64_t first, uint64_t file_bytes) {
  uint64_t last = 0;
  const bool is_as_expected = Consume(header, fmt::format("bytes {}-", first)) &&
                              ConsumeNumber(header, last) &&
                              header == fmt::format("/{}", file_bytes);
  return is_as_expected ? std::optional(last) : std::nullopt;
}

}  // namespace

size_t FileRange::bytes() const {
  size_t bytes = 0;
  for (const std::span<std::byte> buffer : into) bytes += buffer.size();
  return bytes;
}

std::string RangeSink::BeginAttempt() {
  filled_before_ = filled_;
  is_examined_ = false;
  fault_.clear();
  return fmt::format("Range: bytes={}-{}", range_.offset + filled_, range_.offset + bytes_ - 1);
}

void RangeSink::Examine(const HttpReply& head) {
  constexpr long kPartialContent = 206;
  const uint64_t first = range_.offset + filled_;
  const std::string length = head.Header("content-length");
  const std::string coding = head.Header("content-encoding");
  const bool is_coded = !coding.empty() && coding != "identity";
  if (head.status == kPartialContent) {
    const std::optional<uint64_t> last =
        ReadLastByte(head.Header("content-range"), first, file_bytes_);
    to_skip_ = 0;
    announced_ = last.value_or(0) + 1 - first;
    if (!last || *last < first || *last >= range_.offset + bytes_ || is_coded ||
        (!length.empty() && length != std::to_string(announced_))) {
      fault_ = "it sent another range than was asked for";
    }
    return;
  }
  to_skip_ = first;
  announced_ = file_bytes_;
  // A small file may come compressed or in chunks. A whole one is checked by its digest.
  const bool is_the_file =
      length.empty() || is_coded ? bytes_ == file_bytes_ : length == std::to_string(file_bytes_);
  if (!is_the_file) {
    fault_ = "it sent something else than the file";
  } else if (first > kMostSkippedBytes) {
    fault_ = "it ignores ranges";
  }
}

bool RangeSink::Take(const HttpReply& head, std::span<const std::byte> part) {
  if (!std::exchange(is_examined_, true)) Examine(head);
  if (fault_.empty() && part.size() > announced_) fault_ = "it sent more than it announced";
  if (!fault_.empty()) {
    filled_ = filled_before_;
    return false;
  }
  announced_ -= part.size();
  const size_t skipped = std::min<uint64_t>(to_skip_, part.size());
  to_skip_ -= skipped;
  Fill(part.subspan(skipped));
  // Reading a reply to its end keeps the connection.
  return !is_full() || announced_ == 0;
}

void RangeSink::Fill(std::span<const std::byte> part) {
  size_t start = 0;
  for (const std::span<std::byte> buffer : range_.into) {
    if (part.empty()) return;
    if (filled_ < start + buffer.size()) {
      const size_t bytes = std::min(part.size(), start + buffer.size() - filled_);
      std::memcpy(buffer.data() + (filled_ - start), part.data(), bytes);
      filled_ += bytes;
      part = part.subspan(bytes);
    }
    start += buffer.size();
  }
}

}  // namespace deltafin::hub
