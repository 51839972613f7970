#include "cluster/link.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <utility>

#include "base/console.h"
#include "base/fail.h"
#include "base/stopwatch.h"
#include "io/checksum/checksum.h"

namespace deltafin::cluster {
namespace {

using Seconds = std::chrono::duration<double>;

// Large enough that workers do not stall while rank 0 runs the shared experts.
constexpr size_t kInboxBytes = 6 * kFrameBytes;
constexpr size_t kUnsentBytes = 2 * kFrameBytes;
constexpr double kHeartbeatIntervalS = 0.25;

// MPI cannot wait without spinning, so the thread sleeps between polls, for a share of the time
// that it has waited already. A socket's buffer must not run dry while a frame is in flight.
constexpr double kPauseShare = 1.0 / 32;
constexpr double kShortestPauseS = 20e-6;
constexpr double kLongestBusyPauseS = 200e-6;
constexpr double kLongestPauseS = 10e-3;
// A longer gap between polls means that this process did not run, as when the job is suspended.
constexpr double kLongestCountedGapS = 0.1;

std::string ThisHost() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace

Link::Link(std::unique_ptr<Transport> transport, double timeout_s)
    : transport_(std::move(transport)),
      rank_(transport_->rank()),
      timeout_s_(timeout_s),
      peers_(transport_->ranks()) {
  peers_[rank_].host = ThisHost();
  thread_ = std::thread([this] { RunThread(); });
}

Link::~Link() {
  Lock lock(mutex_);
  const bool had_failed = failure_.has_value();
  is_closing_ = true;
  wakes_thread_.notify_one();
  lock.unlock();
  thread_.join();
  if (!failure_) {
    transport_->Close();
  } else if (!had_failed) {
    Notice(failure_->what());
  }
}

// Both queues, a frame arriving from each peer, and the frames that the caller holds.
size_t Link::WorkingBytes() const {
  return kInboxBytes + kUnsentBytes + ((rank_ == 0 ? ranks() - 1 : 1) + 3) * kFrameBytes;
}

void Link::Send(std::span<const size_t> to, Bytes bytes) {
  const std::shared_ptr<const Bytes> sealed = Seal(Kind::kData, std::move(bytes));
  Lock lock(mutex_);
  wakes_caller_.wait(lock,
                     [&] { return failure_ || outbox_bytes_ + in_flight_bytes_ < kUnsentBytes; });
  ThrowIfIncomplete();
  for (const size_t rank : to) {
    outbox_.push_back({rank, sealed});
    outbox_bytes_ += sealed->size();
    peers_[rank].traffic.sent_bytes += sealed->size();
  }
  wakes_thread_.notify_one();
}

std::optional<Frame> Link::Receive(double wait_s) {
  Lock lock(mutex_);
  wakes_caller_.wait_for(lock, Seconds(wait_s), [&] {
    return !inbox_.empty() || failure_ || std::ranges::any_of(peers_, &Peer::has_left);
  });
  if (inbox_.empty() || failure_) {
    ThrowIfIncomplete();
    return std::nullopt;
  }
  Frame frame = std::move(inbox_.front());
  inbox_.pop_front();
  inbox_bytes_ -= frame.bytes.size();
  return frame;
}

void Link::RequireAllRanks() const {
  const Lock lock(mutex_);
  ThrowIfIncomplete();
}

bool Link::has_leader_left() const {
  const Lock lock(mutex_);
  return peers_[0].has_left;
}

std::string Link::HostOf(size_t rank) const {
  const Lock lock(mutex_);
  return peers_[rank].host;
}

std::string Link::NameOf(size_t rank) const {
  const Lock lock(mutex_);
  return Name(rank);
}

Link::Traffic Link::TrafficWith(size_t rank) const {
  const Lock lock(mutex_);
  return peers_[rank].traffic;
}

// TCP's own checksum has 16 bits, and a long prompt sends many gigabytes.
std::shared_ptr<const Bytes> Link::Seal(Kind kind, Bytes bytes) {
  const size_t size = bytes.size();
  bytes.resize(size + kTrailerBytes);
  bytes[size] = static_cast<std::byte>(kind);
  const uint64_t checksum = io::Checksum(std::span(bytes).first(size + 1));
  std::memcpy(&bytes[size + 1], &checksum, sizeof checksum);
  return std::make_shared<Bytes>(std::move(bytes));
}

void Link::RunThread() try {
  SendToPeers(Kind::kHeartbeat);
  bool said_goodbye = false;
  for (Stopwatch since_frame, since_heartbeat, since_poll;;) {
    if (SendQueued()) since_frame.Restart();
    if (ReceiveArrived()) since_frame.Restart();
    CountSilence(std::min(std::exchange(since_poll, {}).seconds(), kLongestCountedGapS));

    Lock lock(mutex_);
    if (said_goodbye) {
      if (in_flight_bytes_ == 0 && HaveAllLeft()) return;
    } else if (outbox_.empty() &&
               (is_closing_ || since_heartbeat.seconds() >= kHeartbeatIntervalS)) {
      said_goodbye = is_closing_;
      lock.unlock();
      SendToPeers(said_goodbye ? Kind::kGoodbye : Kind::kHeartbeat);
      since_heartbeat.Restart();
      continue;
    }
    const bool is_busy = in_flight_bytes_ > 0 || transport_->is_receiving();
    const double pause_s = std::clamp(since_frame.seconds() * kPauseShare, kShortestPauseS,
                                      is_busy ? kLongestBusyPauseS : kLongestPauseS);
    if (outbox_.empty()) wakes_thread_.wait_for(lock, Seconds(pause_s));
  }
} catch (const std::exception& error) {
  const Lock lock(mutex_);
  failure_.emplace(ErrorKind::kNetwork, error.what());
  wakes_caller_.notify_all();
}

void Link::SendToPeers(Kind kind) {
  const std::string host = HostOf(rank_);
  const std::span<const std::byte> text = std::as_bytes(std::span(host));
  const std::shared_ptr<const Bytes> sealed = Seal(kind, {text.begin(), text.end()});
  for (size_t rank = 0; rank < ranks(); ++rank) {
    if (IsPeer(rank)) transport_->Send(rank, sealed);
  }
}

bool Link::SendQueued() {
  Lock lock(mutex_);
  const std::deque<Outgoing> frames = std::exchange(outbox_, {});
  in_flight_bytes_ += std::exchange(outbox_bytes_, 0);
  lock.unlock();
  for (const Outgoing& frame : frames) transport_->Send(frame.to, frame.bytes);
  const size_t left = transport_->Flush();
  lock.lock();
  if (std::exchange(in_flight_bytes_, left) >= kUnsentBytes) wakes_caller_.notify_all();
  return !frames.empty();
}

bool Link::ReceiveArrived() {
  bool has_frames = false;
  while (IsListening()) {
    std::optional<Frame> frame = transport_->Poll();
    if (!frame) break;
    has_frames |= Take(std::move(*frame));
  }
  return has_frames;
}

// Returns whether the frame was queued for the caller.
bool Link::Take(Frame frame) {
  Bytes& bytes = frame.bytes;
  const size_t size = bytes.size() - std::min(bytes.size(), kTrailerBytes);
  uint64_t checksum = 0;
  if (bytes.size() >= kTrailerBytes) std::memcpy(&checksum, &bytes[size + 1], sizeof checksum);
  if (bytes.size() < kTrailerBytes || checksum != io::Checksum(std::span(bytes).first(size + 1))) {
    Fail(ErrorKind::kNetwork,
         "a message from {} arrived damaged; check the network, and that host's memory",
         NameOf(frame.from));
  }
  const auto kind = static_cast<Kind>(bytes[size]);
  bytes.resize(size);

  const Lock lock(mutex_);
  Peer& peer = peers_[frame.from];
  peer.silence_s = 0;
  if (kind == Kind::kHeartbeat) {
    peer.host.assign(reinterpret_cast<const char*>(bytes.data()), size);
    return false;
  }
  wakes_caller_.notify_all();
  peer.has_left = kind == Kind::kGoodbye;
  if (peer.has_left || is_closing_) return false;
  peer.traffic.received_bytes += size + kTrailerBytes;
  inbox_bytes_ += size;
  inbox_.push_back(std::move(frame));
  return true;
}

void Link::CountSilence(double seconds) {
  if (!IsListening()) return;
  const Lock lock(mutex_);
  for (size_t rank = 0; rank < ranks(); ++rank) {
    Peer& peer = peers_[rank];
    // A peer that has left sends no more, but must still take the frames in flight.
    if (!IsPeer(rank) || (peer.has_left && in_flight_bytes_ == 0)) continue;
    peer.silence_s += seconds;
    if (peer.silence_s < timeout_s_) continue;
    Fail(ErrorKind::kNetwork,
         "{} is lost: {} has heard nothing from it for {:g} s; check that host and the network, or "
         "raise --rank-timeout",
         Name(rank), Name(rank_), timeout_s_);
  }
}

bool Link::IsListening() const {
  const Lock lock(mutex_);
  return is_closing_ || inbox_bytes_ < kInboxBytes;
}

bool Link::HaveAllLeft() const {
  for (size_t rank = 0; rank < ranks(); ++rank) {
    if (IsPeer(rank) && !peers_[rank].has_left) return false;
  }
  return true;
}

std::string Link::Name(size_t rank) const {
  const std::string& host = peers_[rank].host;
  return fmt::format("rank {}{}{}", rank, host.empty() ? "" : " on ", host);
}

void Link::ThrowIfIncomplete() const {
  if (failure_) throw Error(*failure_);
  const auto gone = std::ranges::find(peers_, true, &Peer::has_left);
  if (gone != peers_.end())
    Fail(ErrorKind::kNetwork, "{} has left the job", Name(gone - peers_.begin()));
}

}  // namespace deltafin::cluster
