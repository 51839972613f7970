#include "cluster/messages.h"

#include <algorithm>
#include <cstring>
#include <ranges>
#include <type_traits>

#include "cluster/link.h"

namespace deltafin::cluster {
namespace {

// Raise it with any change to the messages. It is the first field of each.
constexpr uint64_t kProtocolVersion = 3;
// Every field starts at a multiple of this, so that lists can be used where they lie.
constexpr size_t kFieldStep = 8;
constexpr size_t kMostRowsPerMessage = 512;

// Serializes fields. Without a destination it only counts their bytes.
class Writer {
 public:
  explicit Writer(std::byte* start) : start_(start) {}
  size_t size() const { return size_; }

  template <typename Field>
  void Put(const Field& field) {
    if constexpr (std::ranges::range<Field>) {
      Put<uint64_t>(field.size());
      Copy(std::as_bytes(std::span(field)));
    } else {
      static_assert(std::is_trivially_copyable_v<Field>);
      Copy(std::as_bytes(std::span(&field, 1)));
    }
  }

  void PutMessage(const Message& message) {
    Put(kProtocolVersion);
    Put<uint64_t>(message.index());
    std::visit(
        [&](const auto& body) {
          std::apply([&](const auto&... fields) { (Put(fields), ...); }, body.Fields(body));
        },
        message);
  }

 private:
  void Copy(std::span<const std::byte> bytes) {
    if (start_ != nullptr) std::ranges::copy(bytes, start_ + size_);
    size_ += RoundUp(bytes.size(), kFieldStep);
  }

  std::byte* start_;
  size_t size_ = 0;
};

void RequireUnderstood(bool holds) {
  if (holds) return;
  throw Error(ErrorKind::kUnsupported,
              "it is another version of Deltafin; install one version on all hosts");
}

class Parser {
 public:
  explicit Parser(std::span<const std::byte> bytes) : rest_(bytes) {}

  Message TakeMessage() {
    RequireUnderstood(TakeNumber() == kProtocolVersion);
    return TakeBody(TakeNumber());
  }

 private:
  template <size_t kIndex = 0>
  Message TakeBody(uint64_t index) {
    if constexpr (kIndex + 1 < std::variant_size_v<Message>) {
      if (index != kIndex) return TakeBody<kIndex + 1>(index);
    }
    std::variant_alternative_t<kIndex, Message> body;
    std::apply([&](auto&... fields) { (Take(fields), ...); }, body.Fields(body));
    RequireUnderstood(index == kIndex && rest_.empty());
    return body;
  }

  uint64_t TakeNumber() {
    uint64_t number = 0;
    Take(number);
    return number;
  }

  template <typename Field>
  void Take(Field& field) {
    if constexpr (std::ranges::range<Field>) {
      using Value = typename Field::value_type;
      const uint64_t count = TakeNumber();
      const auto* first = reinterpret_cast<const Value*>(Skip(count, sizeof(Value)));
      field = Field(first, first + count);
    } else {
      std::memcpy(&field, Skip(1, sizeof field), sizeof field);
    }
  }

  const std::byte* Skip(uint64_t count, size_t bytes_each) {
    RequireUnderstood(count <= RoundDown(rest_.size(), kFieldStep) / bytes_each);
    const std::byte* start = rest_.data();
    rest_ = rest_.subspan(RoundUp(count * bytes_each, kFieldStep));
    return start;
  }

  std::span<const std::byte> rest_;
};

}  // namespace

Bytes Encode(const Message& message) {
  Writer measurer(nullptr);
  measurer.PutMessage(message);
  Bytes bytes;
  bytes.reserve(measurer.size() + Link::kTrailerBytes);
  bytes.resize(measurer.size());
  Writer(bytes.data()).PutMessage(message);
  return bytes;
}

Message Decode(const Bytes& bytes) { return Parser(bytes).TakeMessage(); }

size_t RowsPerMessage(size_t width) {
  return std::clamp<size_t>(kFrameBytes / (width * sizeof(float)), 1, kMostRowsPerMessage);
}

}  // namespace deltafin::cluster
