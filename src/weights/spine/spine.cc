#include "weights/spine/spine.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace deltafin {
namespace {

// Sorting by this spreads any first few indices evenly over their range.
uint32_t Scatter(size_t index) { return static_cast<uint32_t>(index) * 0x9E3779B9U; }

}  // namespace

size_t StagingBytesIn(Backend& backend, const MemoryPool& tier, const SpinePiece& piece) {
  if (&tier != &backend.ram()) return piece.DeviceStagingBytes();
  return piece.StagingBytes(!backend.works_in_ram());
}

Spine::Spine(std::vector<SpinePiece> pieces, Backend& backend, Loader& loader,
             const std::array<size_t, kMaxTiers>& ring_bytes)
    : backend_(backend), loader_(loader), residency_order_(pieces.size()) {
  for (MemoryPool* pool : backend.tiers()) {
    const size_t bytes = ring_bytes[tiers_.size()];
    tiers_.push_back({pool, pool->Allocate(bytes, "reading the spine"), Ring(bytes)});
  }
  for (SpinePiece& cut : pieces) {
    for (const Tier& tier : tiers_) {
      DELTAFIN_ASSERT(tier.ring.HasRoom(StagingBytesIn(backend, *tier.pool, cut)));
    }
    LayOut(pieces_.emplace_back(Piece{std::move(cut)}));
  }
  // Small pieces become resident first, which saves the most reads. What is streamed is spread over
  // the layers, so that the drives have work throughout a pass.
  std::iota(residency_order_.begin(), residency_order_.end(), 0);
  std::ranges::sort(residency_order_, {}, [&](size_t index) {
    const MatrixShape& shape = pieces_[index].kept_shape();
    return std::pair(shape.rows * shape.cols, Scatter(index));
  });
}

void Spine::Fill(size_t tier) {
  MemoryPool& pool = *tiers_[tier].pool;
  for (const size_t index : residency_order_) {
    Piece& piece = pieces_[index];
    if (piece.IsResidentWithin(tier)) continue;
    const size_t bytes = pool.Footprint(piece.layouts[tier].bytes);
    if (bytes <= pool.spare_bytes()) piece.resident[tier] = {pool.Earmark(bytes, "the spine")};
  }
}

void Spine::Vacate(size_t tier, size_t wanted_bytes) {
  DELTAFIN_ASSERT(pass_end_ == 0);
  for (size_t rank = residency_order_.size(); rank-- > 0;) {
    if (tiers_[tier].pool->spare_bytes() >= wanted_bytes) return;
    pieces_[residency_order_[rank]].resident[tier] = {};
  }
}

size_t Spine::HeldBytes(size_t tier) const {
  size_t bytes = 0;
  for (const Piece& piece : pieces_) {
    if (piece.resident[tier].memory)
      bytes += tiers_[tier].pool->Footprint(piece.layouts[tier].bytes);
  }
  return bytes;
}

size_t Spine::NonResidentBytes(size_t tier) const {
  size_t bytes = 0;
  for (const Piece& piece : pieces_) {
    if (!piece.IsResidentWithin(tier))
      bytes += tiers_[tier].pool->Footprint(piece.layouts[tier].bytes);
  }
  return bytes;
}

std::vector<Residency::Placement> Spine::ListPlacements() const {
  std::vector<Residency::Placement> list;
  for (const Piece& piece : pieces_) {
    std::optional<size_t> tier;
    if (piece.IsResidentWithin(tiers_.size() - 1)) tier = piece.resident[0].memory ? 0 : 1;
    const bool is_used_as_kept = tier || piece.is_rounded();
    list.push_back({piece.id, piece.stored_shape(),
                    is_used_as_kept ? piece.kept_shape() : piece.stored_shape(), tier});
  }
  return list;
}

void Spine::BeginPass(Extent extent) {
  ring_free_after_ =
      backend_.Submit();  // A failed pass may have left operations that use the ring.
  size_t head = pieces_.size();
  while (pieces_[head - 1].id.role == Role::kHead) --head;
  next_to_lease_ = next_to_start_ = extent == Extent::kHead ? head : 0;
  pass_end_ = extent == Extent::kLayers ? head : pieces_.size();
}

void Spine::Lease(TensorId id, const std::function<void(const WeightView&, size_t)>& use) {
  DELTAFIN_ASSERT(next_to_lease_ < pass_end_ && pieces_[next_to_lease_].id == id);
  ReadAhead();
  for (; next_to_lease_ < pass_end_ && pieces_[next_to_lease_].id == id; ++next_to_lease_) {
    Piece& piece = pieces_[next_to_lease_];
    if (piece.transfer && !loader_.HasEnded(piece.transfer)) backend_.Submit();
    if (const std::exception_ptr error = AwaitTransfer(piece)) std::rethrow_exception(error);
    use(piece.view, piece.first_row);
    ReturnRingPlaces(piece);
    ReadAhead();
  }
}

std::optional<WeightView> Spine::Peek(TensorId id) const {
  const auto is_it = [&](const Piece& piece) { return piece.id == id; };
  const auto piece = std::find_if(pieces_.begin() + next_to_lease_, pieces_.end(), is_it);
  if (piece == pieces_.end() || !piece->resident[0].filled) return std::nullopt;
  if (piece + 1 != pieces_.end() && is_it(piece[1])) return std::nullopt;
  return ViewIn(piece->layouts[0], 0, piece->resident[0].memory.data(), tiers_[0].pool);
}

void Spine::EndPass() noexcept {
  for (size_t index = next_to_start_; index-- > next_to_lease_;) {
    if (pieces_[index].transfer) loader_.Cancel(pieces_[index].transfer);
  }
  for (Piece& piece : pieces_) {
    AwaitTransfer(piece);
    if (piece.resident[0].filled) piece.resident[1] = {};
  }
  for (Tier& tier : tiers_) tier.ring.ReturnAll();
  pass_end_ = 0;
}

double Spine::ShareLeased() const {
  return static_cast<double>(next_to_lease_) / static_cast<double>(pass_end_);
}

void Spine::LayOut(Piece& piece) const {
  for (size_t tier = 0; tier < tiers_.size(); ++tier) {
    piece.layouts[tier] = LayoutIn(backend_, *tiers_[tier].pool, piece.kept);
  }
}

void Spine::ReadAhead() {
  while (next_to_start_ < pass_end_ && TryToStart(pieces_[next_to_start_])) ++next_to_start_;
}

bool Spine::TryToStart(Piece& piece) {
  piece.is_in_ring = {};
  if (piece.resident[0].filled) {
    piece.view = ViewIn(piece.layouts[0], 0, piece.resident[0].memory.data(), tiers_[0].pool);
    return true;
  }
  const size_t host = tiers_.size() - 1;
  const bool reads = !piece.resident[host].filled;
  const bool recodes =
      reads && piece.is_recoded() && (piece.is_rounded() || piece.IsResidentWithin(host));
  const std::array<size_t, kMaxTiers> need = RingNeed(piece, recodes);
  for (size_t tier = 0; tier <= host; ++tier) {
    if (need[tier] > 0 && !tiers_[tier].ring.HasRoom(need[tier])) return false;
  }
  std::array<std::byte*, kMaxTiers> places{};
  for (size_t tier = 0; tier <= host; ++tier) {
    if (need[tier] == 0) continue;
    piece.is_in_ring[tier] = true;
    places[tier] = tiers_[tier].ring_memory.data() + tiers_[tier].ring.Take(need[tier]);
  }

  Destination to = {.host_is_filled = !reads};
  if (piece.is_in_ring[0]) to.free_after = ring_free_after_;
  std::byte* const device = host > 0 ? ResidentOr(piece, 0, places[0]) : nullptr;
  std::byte* const in_host =
      ResidentOr(piece, host, recodes ? places[host] + piece.stored.layout.bytes : places[host]);
  if (recodes) {
    to.host = places[host];
    to.device = host > 0 ? places[0] : nullptr;
    to.recoding = {piece.kept, in_host, device};
    if (piece.is_in_ring[0]) piece.view_as_stored = NearestView(piece.stored.layout, places[0]);
  } else {
    to.host = in_host;
    to.device = device;
  }
  piece.view = NearestView(reads && !recodes ? piece.stored.layout : piece.kept,
                           host > 0 ? device : in_host);
  if (reads) bytes_read_ += piece.stored.stored_bytes();
  piece.transfer = loader_.Start(reads ? piece.stored : StoredWeights{.layout = piece.kept},
                                 std::move(to), io::Urgency::kAhead);
  return true;
}

std::array<size_t, kMaxTiers> Spine::RingNeed(const Piece& piece, bool recodes) const {
  const size_t host = tiers_.size() - 1;
  const WeightLayout& arriving =
      recodes || piece.resident[host].filled ? piece.kept : piece.stored.layout;
  std::array<size_t, kMaxTiers> need{};
  if (recodes) need[host] = piece.stored.layout.bytes;
  if (!piece.resident[host].memory) need[host] += arriving.bytes;
  if (host == 0) return need;
  // If packing overflows, the piece is uploaded as stored, which its resident buffer cannot hold.
  if (recodes && piece.kept_shape().encoding == Encoding::kPacked) {
    need[0] = piece.DeviceStagingBytes();
  } else if (!piece.resident[0].memory) {
    need[0] = DeviceLayout(arriving).bytes;
  }
  return need;
}

std::byte* Spine::ResidentOr(Piece& piece, size_t tier, std::byte* otherwise) {
  Buffer& buffer = piece.resident[tier].memory;
  if (!buffer) return otherwise;
  if (buffer.data() == nullptr) {
    buffer = {};
    buffer = tiers_[tier].pool->Allocate(piece.layouts[tier].bytes, "the spine");
  }
  return buffer.data();
}

WeightView Spine::NearestView(const WeightLayout& host_layout, const std::byte* memory) const {
  return ViewIn(LayoutIn(backend_, *tiers_[0].pool, host_layout), 0, memory, tiers_[0].pool);
}

std::exception_ptr Spine::AwaitTransfer(Piece& piece) {
  if (!piece.transfer) return nullptr;
  const Loader::Ticket transfer = std::exchange(piece.transfer, nullptr);
  if (std::exception_ptr error = loader_.Wait(transfer)) return error;
  if (const std::optional<size_t> escapes = Loader::Overflow(transfer)) {
    // The next pass reserves a buffer of the right size.
    piece.resident = {};
    piece.view = piece.view_as_stored;
    piece.KeepWithEscapes(*escapes);
    LayOut(piece);
  }
  for (ResidentBuffer& buffer : piece.resident) {
    if (!buffer.memory || buffer.filled) continue;
    buffer.filled = true;
    buffer.memory.Wire();  // Every token uses all of the spine, so it is the worst thing to page.
  }
  return nullptr;
}

void Spine::ReturnRingPlaces(const Piece& piece) {
  for (size_t tier = 0; tier < tiers_.size(); ++tier) {
    if (piece.is_in_ring[tier]) tiers_[tier].ring.ReturnOldest();
  }
  if (piece.is_in_ring[0]) ring_free_after_ = backend_.Submit();
}

}  // namespace deltafin
