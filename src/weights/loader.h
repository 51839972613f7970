#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "base/stopwatch.h"
#include "base/threads/thread_pool.h"
#include "base/threads/work_queue.h"
#include "compute/backend.h"
#include "format/catalog.h"
#include "io/reader/reader.h"
#include "weights/sharing/rate.h"
#include "weights/tiers.h"

namespace deltafin {

// Asks for a single matrix to be converted to another encoding, and says where the result goes.
struct Recoding {
  WeightLayout layout;
  std::byte* host = nullptr;
  std::byte* device = nullptr;
};

// Where a transfer puts weights: reads land in `host`, and are uploaded to `device`.
struct Destination {
  std::byte* host = nullptr;
  bool host_is_filled = false;        // The weights are already in `host`, so nothing is read.
  std::byte* device = nullptr;        // Null if the weights are to stay in RAM.
  std::shared_ptr<Fence> free_after;  // The nearest buffer may be overwritten after this.
  // If set, the recoded matrix is used in place of the stored one, unless packing finds more
  // escapes (weights that it stores apart) than the layout has room for.
  std::optional<Recoding> recoding;
  size_t tier = 0;  // Which GPU's VRAM `device` is in.
};

// Brings weights from the drives, through RAM, to the back end, in the background: read, check,
// recode if asked, upload. One thread calls it, except where noted.
class Loader {
 public:
  struct Transfer;
  using Ticket = std::shared_ptr<Transfer>;

  Loader(io::Reader& reader, Backend& backend);

  // Never blocks. The buffers must stay alive until the ticket has been waited for.
  Ticket Start(StoredWeights weights, Destination to, io::Urgency urgency);
  // Makes a transfer that was to end in RAM go on to `to.device`, unless it fails. It may have
  // ended, but must not have been waited for.
  void AddUpload(const Ticket& ticket, const Destination& to);

  // Asks a transfer to end early, as a failure.
  void Cancel(const Ticket& ticket);
  // Raises what is left of a prefetch to the urgency of a needed read.
  void Promote(const Ticket& ticket);
  bool HasEnded(const Ticket& ticket) const;
  // Blocks until the transfer has ended, and returns its error, or null. Any thread may call it.
  std::exception_ptr Wait(const Ticket& ticket);
  // After a success: the number of escapes, if they were too many for the recoding.
  static std::optional<size_t> Overflow(const Ticket& ticket);

  // To wait for any of several transfers: note this count, check each, then call WaitUntilMoreEnd.
  uint64_t ended_count() const;
  // The timeline charges the wait to the drives until all of `wanted` is read, and then to uploads.
  void WaitUntilMoreEnd(uint64_t count, std::span<const Ticket> wanted);

  // Uploads to the tier's GPU, and times its link. Any thread may call it.
  void UploadNow(size_t tier, std::span<const UploadPart> parts, bool is_needed = false);
  // Blocks while any transfer that a pass needs is crossing the tier's link. Any thread may call
  // it.
  void YieldLink(size_t tier);
  // The link's recent rate, while it had anything to upload.
  double UploadBytesPerSecond(size_t tier) const;
  // The drives' recent rate, while a pass needed anything from them.
  double ReadBytesPerSecond() const { return read_rate_.bytes_s(); }
  // Call it before each pass.
  void UpdateRates();
  uint64_t uploaded_bytes() const { return uploaded_bytes_; }

 private:
  // With fewer, the link would idle while a thread wakes, or waits for a core.
  static constexpr size_t kNeededUploadsInFlight = 4;

  struct Lane {
    // Guarded by meter_mutex_. The guess is a rate of PCIe 4.
    FadingRate rate{25e9};
    size_t uploads = 0;
    size_t needed_uploads = 0;
    std::condition_variable needed_ended;
    Stopwatch since_change;
    // These wait for fences, and upload. Each urgency has its own, so that an expert never queues
    // behind the spine's read-ahead.
    std::array<WorkQueue, io::kUrgencies> queues = {WorkQueue(kNeededUploadsInFlight), WorkQueue(),
                                                    WorkQueue(), WorkQueue()};
  };

  void WaitUntil(const std::function<bool()>& is_over, std::span<const Ticket> wanted);
  void StartRead(const Ticket& ticket);
  void AfterRead(const Ticket& ticket, std::exception_ptr error);
  void ExpandScales(const StoredWeights& weights, std::byte* host);
  void RecodeAndUpload(const Ticket& ticket);
  void Upload(const Ticket& ticket);
  void End(Transfer& transfer, std::exception_ptr error);
  void EndLocked(Transfer& transfer, std::exception_ptr error);

  io::Reader& reader_;
  Backend& backend_;
  mutable std::mutex mutex_;
  std::condition_variable progressed_;
  uint64_t ended_count_ = 0;
  std::atomic<uint64_t> uploaded_bytes_ = 0;
  // Buffers for unpacking scales. A few serve all reading threads, as it takes little of their
  // time.
  struct ScalesCopy {
    std::mutex mutex;
    std::vector<std::byte> bytes;
  };
  std::array<ScalesCopy, 4> packed_scales_;
  std::atomic<size_t> expansions_ = 0;
  FadingRate read_rate_{30e9};  // The guess is high, so that nothing counts on slow drives.
  io::ReadDemand counted_demand_;
  mutable std::mutex meter_mutex_;
  std::deque<Lane> lanes_;  // One for each GPU's tier, and at least one.
  std::optional<ThreadPool>
      recoding_threads_;  // Used by recodings_, and started when first needed.
  WorkQueue recodings_;
};

}  // namespace deltafin
