#include "weights/loader.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/activity.h"
#include "base/fail.h"
#include "base/threads/spinning_lock.h"
#include "base/timeline.h"
#include "tensor/coding/decode.h"
#include "tensor/packing.h"
#include "tensor/scale_packing.h"
#include "weights/spine/recode.h"

namespace deltafin {
namespace {

// The MX standard reserves this scale for NaN. The logits would show it, but not say where.
void RefuseNanScales(const StoredWeights& weights, const WeightLayout::Matrix& matrix,
                     const std::byte* host, const io::FileTable& table) {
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
  for (const io::BlockRead& read : weights.reads) {
    if (at < read.buffer_offset || at >= read.buffer_offset + read.from.bytes) continue;
    Fail(ErrorKind::kCorrupt,
         "{} is damaged: the expert scale at byte {} is 255, which means NaN; download it again",
         table.files[read.from.file].path.string(), read.from.offset + at - read.buffer_offset);
  }
}

void CheckSideData(const StoredWeights& weights, const std::byte* host,
                   const io::FileTable& table) {
  if (weights.layout.coded_bytes > 0) return CheckCodedExpert(JobIn(weights.layout, host).coded);
  for (const WeightLayout::Matrix& matrix : weights.layout.matrices) {
    const MatrixShape& shape = matrix.shape;
    if (shape.encoding == Encoding::kMxfp4) RefuseNanScales(weights, matrix, host, table);
    if (shape.encoding == Encoding::kPacked) {
      CheckPacked(shape, {host + matrix.scales, shape.scale_bytes()});
    }
  }
}

// Planes that follow one another in both memories go as one copy, which is all of a stored expert.
std::vector<UploadPart> ListUploads(const WeightLayout& host, const Destination& to) {
  if (host.coded_bytes > 0) return {{{to.host, host.coded_bytes}, to.device}};
  const WeightLayout device = DeviceLayout(host);
  std::vector<UploadPart> parts;
  const auto add = [&](size_t host_offset, size_t device_offset, size_t bytes) {
    const UploadPart part = {{to.host + host_offset, bytes}, to.device + device_offset};
    UploadPart* const last = parts.empty() ? nullptr : &parts.back();
    if (last != nullptr && last->from.data() + last->from.size() == part.from.data() &&
        last->to + last->from.size() == part.to) {
      last->from = {last->from.data(), last->from.size() + bytes};
    } else if (bytes > 0) {
      parts.push_back(part);
    }
  };
  for (size_t i = 0; i < host.matrices.size(); ++i) {
    add(host.matrices[i].values, device.matrices[i].values, host.matrices[i].shape.value_bytes());
  }
  for (size_t i = 0; i < host.matrices.size(); ++i) {
    add(host.matrices[i].scales, device.matrices[i].scales, host.matrices[i].shape.scale_bytes());
  }
  return parts;
}

}  // namespace

struct Loader::Transfer {
  StoredWeights weights;
  Destination to;
  std::atomic<io::Urgency> urgency = io::Urgency::kNeeded;
  std::mutex read_mutex;
  std::weak_ptr<io::Reader::Request> read;  // Guarded by read_mutex.
  std::atomic<bool> cancelled = false;
  std::optional<size_t> overflow;
  // Guarded by the loader's mutex.
  bool is_read = false;
  bool ended = false;
  std::exception_ptr error;

  // The read in flight, if there is one.
  io::Reader::Ticket Read() {
    const std::scoped_lock lock(read_mutex);
    return read.lock();
  }
};

Loader::Loader(io::Reader& reader, Backend& backend)
    : reader_(reader), backend_(backend), lanes_(std::max<size_t>(backend.tiers().size() - 1, 1)) {}

Loader::Ticket Loader::Start(StoredWeights weights, Destination to, io::Urgency urgency) {
  Ticket ticket = std::make_shared<Transfer>();
  ticket->weights = std::move(weights);
  ticket->to = std::move(to);
  ticket->urgency = urgency;
  if (ticket->to.host_is_filled) {
    ticket->weights.layout = LayoutIn(backend_, backend_.ram(), ticket->weights.layout);
    ticket->is_read = true;
    Upload(ticket);
    return ticket;
  }
  if (ticket->to.device != nullptr || !ticket->to.free_after) {
    StartRead(ticket);
    return ticket;
  }
  // Queued operations may still use the RAM that the read will overwrite. The pass must not wait.
  lanes_[0].queues[static_cast<size_t>(urgency)].Post([this, ticket] {
    try {
      if (ticket->cancelled) throw Error(ErrorKind::kCancelled, "cancelled");
      ticket->to.free_after->Wait();
      StartRead(ticket);
    } catch (...) {
      End(*ticket, std::current_exception());
    }
  });
  return ticket;
}

void Loader::StartRead(const Ticket& ticket) {
  const std::scoped_lock lock(ticket->read_mutex);
  ticket->read =
      reader_.Submit(ticket->weights.reads, ticket->to.host, ticket->urgency,
                     [this, ticket](const std::exception_ptr& error) { AfterRead(ticket, error); });
}

void Loader::AddUpload(const Ticket& ticket, const Destination& to) {
  {
    const std::unique_lock lock = LockSpinning(mutex_);
    if (ticket->error) return;
    ticket->to.device = to.device;
    ticket->to.free_after = to.free_after;
    ticket->to.tier = to.tier;
    if (!std::exchange(ticket->ended, false)) return;  // AfterRead will upload it.
    ticket->is_read = true;
  }
  Upload(ticket);
}

void Loader::Cancel(const Ticket& ticket) {
  ticket->cancelled = true;
  if (const io::Reader::Ticket read = ticket->Read()) reader_.Cancel(read);
}

void Loader::Promote(const Ticket& ticket) {
  ticket->urgency = io::Urgency::kNeeded;
  if (const io::Reader::Ticket read = ticket->Read()) reader_.Promote(read);
}

bool Loader::HasEnded(const Ticket& ticket) const {
  const std::unique_lock lock = LockSpinning(mutex_);
  return ticket->ended;
}

std::exception_ptr Loader::Wait(const Ticket& ticket) {
  WaitUntil([&] { return ticket->ended; }, {&ticket, 1});
  return ticket->error;
}

std::optional<size_t> Loader::Overflow(const Ticket& ticket) { return ticket->overflow; }

uint64_t Loader::ended_count() const {
  const std::unique_lock lock = LockSpinning(mutex_);
  return ended_count_;
}

void Loader::WaitUntilMoreEnd(uint64_t count, std::span<const Ticket> wanted) {
  WaitUntil([&] { return ended_count_ > count; }, wanted);
}

void Loader::WaitUntil(const std::function<bool()>& is_over, std::span<const Ticket> wanted) {
  std::unique_lock lock = LockSpinning(mutex_);
  const auto wait_for = [&](Activity activity, const auto& condition) {
    if (condition()) return;
    const ScopedActivity waiting(activity);
    progressed_.wait(lock, condition);
  };
  wait_for(Activity::kAwaitingDrives, [&] {
    return is_over() || (!wanted.empty() && std::ranges::all_of(wanted, &Transfer::is_read));
  });
  wait_for(Activity::kAwaitingUploads, is_over);
}

void Loader::AfterRead(const Ticket& ticket, std::exception_ptr error) {
  try {
    if (!error) {
      const Span span("side data", "expanding and checking");
      ExpandScales(ticket->weights, ticket->to.host);
      CheckSideData(ticket->weights, ticket->to.host, reader_.table());
      ticket->weights.layout = AlignInPlace(backend_, ticket->weights.layout, ticket->to.host);
    }
  } catch (...) {
    error = std::current_exception();
  }
  {
    const std::scoped_lock lock(mutex_);
    if (error || (!ticket->to.recoding && ticket->to.device == nullptr))
      return EndLocked(*ticket, std::move(error));
    ticket->is_read = true;
    progressed_.notify_all();
  }
  ticket->to.recoding ? RecodeAndUpload(ticket) : Upload(ticket);
}

void Loader::ExpandScales(const StoredWeights& weights, std::byte* host) {
  if (!weights.packed_scales) return;
  const WeightLayout::Matrix& last = weights.layout.matrices.back();
  std::byte* const scales = host + weights.layout.matrices.front().scales;
  ScalesCopy& copy = packed_scales_[expansions_++ % packed_scales_.size()];
  const std::scoped_lock lock(copy.mutex);
  copy.bytes.assign(scales, scales + *weights.packed_scales);
  UnpackScales(copy.bytes, {scales, host + last.scales + last.shape.scale_bytes()});
}

void Loader::RecodeAndUpload(const Ticket& ticket) {
  recodings_.Post([this, ticket] {
    try {
      if (ticket->cancelled) throw Error(ErrorKind::kCancelled, "cancelled");
      if (!recoding_threads_)
        recoding_threads_.emplace(CountRecodingThreads(), IdlingBeside(backend_));
      const Span span("recoding", "spine");
      Destination& to = ticket->to;
      const Recoding& recoding = *to.recoding;
      ticket->overflow = Recode(*recoding_threads_, ViewIn(ticket->weights.layout, 0, to.host),
                                recoding.layout.matrices[0], recoding.host);
      if (!ticket->overflow) {
        ticket->weights.layout = recoding.layout;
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
  lanes_[ticket->to.tier].queues[static_cast<size_t>(ticket->urgency.load())].Post([this, ticket] {
    std::exception_ptr error;
    try {
      if (ticket->cancelled) throw Error(ErrorKind::kCancelled, "cancelled");
      const Destination& to = ticket->to;
      const std::vector<UploadPart> parts = ListUploads(ticket->weights.layout, to);
      if (to.free_after) to.free_after->Wait();
      const Span span("uploads", NameOf(ticket->urgency));
      UploadNow(to.tier, parts, ticket->urgency == io::Urgency::kNeeded);
    } catch (...) {
      error = std::current_exception();
    }
    End(*ticket, std::move(error));
  });
}

void Loader::UploadNow(size_t tier, std::span<const UploadPart> parts, bool is_needed) {
  Lane& lane = lanes_[tier];
  {
    const std::scoped_lock lock(meter_mutex_);
    if (lane.uploads++ == 0) lane.since_change = {};
    if (is_needed) ++lane.needed_uploads;
  }
  size_t bytes = 0;
  std::exception_ptr error;
  try {
    backend_.ProcessorOf(tier)->Upload(parts);
    for (const UploadPart& part : parts) bytes += part.from.size();
  } catch (...) {
    error = std::current_exception();
  }
  uploaded_bytes_ += bytes;
  const std::scoped_lock lock(meter_mutex_);
  // A lone upload also times its thread's waking, which a link with a backlog does not wait for.
  const double weight = --lane.uploads > 0 ? 1 : 0.1;
  if (is_needed && --lane.needed_uploads == 0) lane.needed_ended.notify_all();
  if (error) std::rethrow_exception(error);
  lane.rate.Add(weight * bytes, weight * std::exchange(lane.since_change, {}).seconds());
}

void Loader::YieldLink(size_t tier) {
  Lane& lane = lanes_[tier];
  std::unique_lock lock(meter_mutex_);
  lane.needed_ended.wait(lock, [&] { return lane.needed_uploads == 0; });
}

double Loader::UploadBytesPerSecond(size_t tier) const {
  const std::unique_lock lock = LockSpinning(meter_mutex_);
  return lanes_[tier].rate.bytes_s();
}

void Loader::UpdateRates() {
  const io::ReadDemand before = std::exchange(counted_demand_, reader_.Demand());
  if (counted_demand_.bytes > before.bytes)
    read_rate_.Add(counted_demand_.bytes - before.bytes, counted_demand_.seconds - before.seconds);
  const std::scoped_lock lock(meter_mutex_);
  for (Lane& lane : lanes_) lane.rate.ForgetIfStale();
}

void Loader::End(Transfer& transfer, std::exception_ptr error) {
  const std::scoped_lock lock(mutex_);
  EndLocked(transfer, std::move(error));
}

void Loader::EndLocked(Transfer& transfer, std::exception_ptr error) {
  // This thread may hold the ticket longer than the back end lives.
  transfer.to.free_after = nullptr;
  transfer.error = std::move(error);
  transfer.ended = true;
  ++ended_count_;
  progressed_.notify_all();
}

}  // namespace deltafin
