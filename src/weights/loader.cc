#include "weights/loader.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/fail.h"
#include "base/sizes.h"
#include "format/packing.h"
#include "format/scale_packing.h"
#include "weights/recode.h"

namespace deltafin {
namespace {

// The MX standard reserves this scale for NaN. The logits would show it, but not say where.
void RefuseNanScales(const StoredWeights& weights, const Image::Matrix& matrix,
                     const std::byte* host, const FileTable& table) {
  constexpr int kNanScale = 255;
  const void* found = std::memchr(host + matrix.scales, kNanScale, matrix.shape.scale_bytes());
  if (found == nullptr) return;
  if (weights.packed_scales) {
    Fail(ErrorKind::kCorrupt,
         "{} holds an expert with a scale of 255, which means NaN; download the checkpoint again "
         "and make the store anew",
         table.files[weights.reads.back().from.file].path.string());
  }
  const size_t at = static_cast<const std::byte*>(found) - host;
  for (const BlockRead& read : weights.reads) {
    if (at < read.image_offset || at >= read.image_offset + read.from.bytes) continue;
    Fail(ErrorKind::kCorrupt,
         "{} is damaged: the expert scale at byte {} is 255, which means NaN; download it again",
         table.files[read.from.file].path.string(), read.from.offset + at - read.image_offset);
  }
}

void CheckSideData(const StoredWeights& weights, const std::byte* host, const FileTable& table) {
  for (const Image::Matrix& matrix : weights.image.matrices) {
    const MatrixShape& shape = matrix.shape;
    if (shape.encoding == Encoding::kMxfp4) RefuseNanScales(weights, matrix, host, table);
    if (shape.encoding == Encoding::kPacked) {
      CheckPacked(shape, {host + matrix.scales, shape.scale_bytes()});
    }
  }
}

}  // namespace

Image DeviceImage(const Image& host_image) {
  Image image;
  const auto take = [&](size_t bytes) {
    return std::exchange(image.bytes, image.bytes + RoundUp(bytes, kDeviceAlignment));
  };
  for (const Image::Matrix& matrix : host_image.matrices) {
    const MatrixShape& shape = matrix.shape;
    image.matrices.push_back({shape, take(shape.value_bytes()), take(shape.scale_bytes())});
  }
  return image;
}

WeightView ViewIn(const Image& image, size_t matrix, const std::byte* memory) {
  const auto& [shape, values, scales] = image.matrices[matrix];
  return {shape, memory + values, shape.scale_bytes() > 0 ? memory + scales : nullptr};
}

struct Loader::Transfer {
  StoredWeights weights;
  Destination to;
  std::atomic<Urgency> urgency = Urgency::kNeeded;
  std::weak_ptr<Reader::Job> read;
  std::atomic<bool> cancelled = false;
  std::optional<size_t> overflow;
  bool ended = false;  // This and the error are under the loader's mutex.
  std::exception_ptr error;
};

Loader::Ticket Loader::Start(StoredWeights weights, Destination to, Urgency urgency) {
  Ticket ticket = std::make_shared<Transfer>();
  ticket->weights = std::move(weights);
  ticket->to = std::move(to);
  ticket->urgency = urgency;
  if (ticket->to.host_is_filled) {
    Upload(ticket);
    return ticket;
  }
  if (ticket->to.device == nullptr && ticket->to.free_after) ticket->to.free_after->Wait();
  ticket->read =
      reader_.Submit(ticket->weights.reads, ticket->to.host, urgency,
                     [this, ticket](const std::exception_ptr& error) { AfterRead(ticket, error); });
  return ticket;
}

void Loader::Cancel(const Ticket& ticket) {
  ticket->cancelled = true;
  if (const Reader::Ticket read = ticket->read.lock()) reader_.Cancel(read);
}

void Loader::Promote(const Ticket& ticket) {
  ticket->urgency = Urgency::kNeeded;
  if (const Reader::Ticket read = ticket->read.lock()) reader_.Promote(read);
}

bool Loader::HasEnded(const Ticket& ticket) const {
  const std::scoped_lock lock(mutex_);
  return ticket->ended;
}

std::exception_ptr Loader::Wait(const Ticket& ticket) {
  std::unique_lock lock(mutex_);
  some_ended_.wait(lock, [&] { return ticket->ended; });
  return ticket->error;
}

std::optional<size_t> Loader::Overflow(const Ticket& ticket) { return ticket->overflow; }

uint64_t Loader::ended_count() const {
  const std::scoped_lock lock(mutex_);
  return ended_count_;
}

void Loader::WaitUntilMoreEnd(uint64_t count) {
  std::unique_lock lock(mutex_);
  some_ended_.wait(lock, [&] { return ended_count_ > count; });
}

void Loader::AfterRead(const Ticket& ticket, std::exception_ptr error) {
  try {
    if (!error) {
      ExpandScales(ticket->weights, ticket->to.host);
      CheckSideData(ticket->weights, ticket->to.host, reader_.table());
    }
  } catch (...) {
    error = std::current_exception();
  }
  if (error) return End(*ticket, std::move(error));
  ticket->to.recoding ? RecodeAndUpload(ticket) : Upload(ticket);
}

void Loader::ExpandScales(const StoredWeights& weights, std::byte* host) {
  if (!weights.packed_scales) return;
  const Image::Matrix& last = weights.image.matrices.back();
  std::byte* const scales = host + weights.image.matrices.front().scales;
  const std::scoped_lock lock(packed_scales_mutex_);
  packed_scales_.assign(scales, scales + *weights.packed_scales);
  UnpackScales(packed_scales_, {scales, host + last.scales + last.shape.scale_bytes()});
}

void Loader::RecodeAndUpload(const Ticket& ticket) {
  recodings_.Post([this, ticket] {
    try {
      if (ticket->cancelled) throw Error(ErrorKind::kCancelled, "cancelled");
      if (!recoding_threads_) recoding_threads_.emplace(CountRecodingThreads());
      Destination& to = ticket->to;
      const Recoding& recoding = *to.recoding;
      ticket->overflow = Recode(*recoding_threads_, ViewIn(ticket->weights.image, 0, to.host),
                                recoding.image.matrices[0], recoding.host);
      if (!ticket->overflow) {
        ticket->weights.image = recoding.image;
        to.host = recoding.host;
        to.device = recoding.device;
      }
    } catch (...) {
      return End(*ticket, std::current_exception());
    }
    Upload(ticket);
  });
}

void Loader::Upload(const Ticket& ticket) {
  if (ticket->to.device == nullptr) return End(*ticket, nullptr);
  uploads_[static_cast<size_t>(ticket->urgency.load())].Post([this, ticket] {
    std::exception_ptr error;
    try {
      if (ticket->cancelled) throw Error(ErrorKind::kCancelled, "cancelled");
      const Destination& to = ticket->to;
      const Image& host = ticket->weights.image;
      const Image device = DeviceImage(host);
      std::vector<UploadPart> parts;
      for (size_t i = 0; i < host.matrices.size(); ++i) {
        const auto& [shape, values, scales] = host.matrices[i];
        parts.push_back(
            {{to.host + values, shape.value_bytes()}, to.device + device.matrices[i].values});
        if (shape.scale_bytes() == 0) continue;
        parts.push_back(
            {{to.host + scales, shape.scale_bytes()}, to.device + device.matrices[i].scales});
      }
      if (to.free_after) to.free_after->Wait();
      backend_.Upload(parts);
    } catch (...) {
      error = std::current_exception();
    }
    End(*ticket, std::move(error));
  });
}

void Loader::End(Transfer& transfer, std::exception_ptr error) {
  const std::scoped_lock lock(mutex_);
  transfer.to.free_after =
      nullptr;  // This thread may hold the ticket longer than the back end lives.
  transfer.error = std::move(error);
  transfer.ended = true;
  ++ended_count_;
  some_ended_.notify_all();
}

}  // namespace deltafin
