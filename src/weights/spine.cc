#include "weights/spine.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/sizes.h"

namespace deltafin {
namespace {

size_t WeightBytes(const SpinePiece& piece) { return piece.stored.image.matrices[0].shape.bytes(); }

// Sorting by this spreads any first few indices evenly over their range.
uint32_t Scatter(size_t index) { return static_cast<uint32_t>(index) * 0x9E3779B9U; }

}  // namespace

std::vector<SpinePiece> CutSpine(const Catalog& catalog, size_t piece_bytes, SpineForm /*form*/) {
  std::vector<SpinePiece> pieces;
  for (const TensorSpec& spec : ListSpine(catalog.config)) {
    if (!spec.is_matrix || spec.id.role == Role::kEmbedding) continue;
    for (const StoredRows& part : catalog.LocateMatrix(spec, piece_bytes)) {
      pieces.push_back({spec.id, part.first_row, part.weights, part.weights.image});
    }
  }
  return pieces;
}

Spine::Spine(std::vector<SpinePiece> pieces, Backend& backend, Loader& loader,
             const std::array<size_t, kMaxTiers>& ring_bytes)
    : backend_(backend), loader_(loader), home_order_(pieces.size()) {
  for (MemoryPool* pool : TiersOf(backend)) {
    const size_t bytes = ring_bytes[tiers_.size()];
    tiers_.push_back({pool, pool->Allocate(bytes, "reading the spine"), Ring(bytes)});
  }
  for (SpinePiece& cut : pieces) {
    Piece& piece = pieces_.emplace_back(Piece{std::move(cut)});
    for (size_t tier = 0; tier < tiers_.size(); ++tier) {
      piece.images[tier] = ImageIn(backend, *tiers_[tier].pool, piece.stored.image);
    }
  }
  // Small pieces stay first, which saves the most reads. What is streamed is spread over the
  // layers, so that the drives have work throughout a pass.
  std::iota(home_order_.begin(), home_order_.end(), 0);
  std::ranges::sort(home_order_, {}, [&](size_t index) {
    const MatrixShape& shape = pieces_[index].kept.matrices[0].shape;
    return std::pair(shape.rows * shape.cols, Scatter(index));
  });
}

void Spine::Fill(size_t tier) {
  MemoryPool& pool = *tiers_[tier].pool;
  for (const size_t index : home_order_) {
    Piece& piece = pieces_[index];
    if (piece.HasHomeWithin(tier)) continue;
    const size_t bytes = pool.Footprint(piece.images[tier].bytes);
    if (bytes <= pool.spare_bytes()) piece.homes[tier] = {pool.Reserve(bytes, "the spine")};
  }
}

void Spine::Vacate(size_t tier, size_t wanted_bytes) {
  DELTAFIN_ASSERT(pass_end_ == 0);
  for (auto index = home_order_.rbegin(); index != home_order_.rend(); ++index) {
    if (tiers_[tier].pool->spare_bytes() >= wanted_bytes) return;
    pieces_[*index].homes[tier] = {};
  }
}

size_t Spine::HeldBytes(size_t tier) const {
  size_t bytes = 0;
  for (const Piece& piece : pieces_) {
    if (piece.homes[tier].memory) bytes += tiers_[tier].pool->Footprint(piece.images[tier].bytes);
  }
  return bytes;
}

size_t Spine::HomelessBytes(size_t tier) const {
  size_t bytes = 0;
  for (const Piece& piece : pieces_) {
    if (!piece.HasHomeWithin(tier)) bytes += tiers_[tier].pool->Footprint(piece.images[tier].bytes);
  }
  return bytes;
}

void Spine::BeginPass(bool with_head) {
  next_to_lease_ = next_to_start_ = 0;
  pass_end_ = pieces_.size();
  while (!with_head && pieces_[pass_end_ - 1].id.role == Role::kHead) --pass_end_;
}

void Spine::Lease(TensorId id, const std::function<void(const WeightView&, size_t)>& use) {
  DELTAFIN_ASSERT(next_to_lease_ < pass_end_ && pieces_[next_to_lease_].id == id);
  ReadAhead();
  for (; next_to_lease_ < pass_end_ && pieces_[next_to_lease_].id == id; ++next_to_lease_) {
    Piece& piece = pieces_[next_to_lease_];
    const bool was_moved = piece.transfer != nullptr;
    if (const std::exception_ptr error = AwaitTransfer(piece)) std::rethrow_exception(error);
    use(ViewIn(piece.images[0], 0, piece.nearest), piece.first_row);
    if (was_moved) ReturnRingPlaces(piece);
    ReadAhead();
  }
}

std::optional<WeightView> Spine::Peek(TensorId id) const {
  const auto is_it = [&](const Piece& piece) { return piece.id == id; };
  const auto piece = std::find_if(pieces_.begin() + next_to_lease_, pieces_.end(), is_it);
  if (piece == pieces_.end() || !piece->homes[0].filled) return std::nullopt;
  if (piece + 1 != pieces_.end() && is_it(piece[1])) return std::nullopt;
  return ViewIn(piece->images[0], 0, piece->homes[0].memory.data());
}

void Spine::EndPass() noexcept {
  for (size_t index = next_to_start_; index-- > next_to_lease_;) {
    if (pieces_[index].transfer) loader_.Cancel(pieces_[index].transfer);
  }
  for (Piece& piece : pieces_) {
    AwaitTransfer(piece);
    if (piece.homes[0].filled) piece.homes[1] = {};
  }
  for (Tier& tier : tiers_) tier.ring.ReturnAll();
  pass_end_ = 0;
}

double Spine::ShareLeased() const {
  return static_cast<double>(next_to_lease_) / static_cast<double>(pass_end_);
}

void Spine::ReadAhead() {
  while (next_to_start_ < pass_end_ && TryToStart(pieces_[next_to_start_])) ++next_to_start_;
}

bool Spine::TryToStart(Piece& piece) {
  if (piece.homes[0].filled) {
    piece.nearest = piece.homes[0].memory.data();
    return true;
  }
  for (size_t tier = 0; tier < tiers_.size(); ++tier) {
    const bool needs_ring = !piece.homes[tier].memory;
    if (needs_ring && !tiers_[tier].ring.HasRoom(piece.images[tier].bytes)) return false;
  }
  piece.nearest = TakePlace(piece, 0);
  Destination to = {.host = piece.nearest};
  if (tiers_.size() > 1) to = {TakePlace(piece, 1), piece.homes[1].filled, piece.nearest};
  if (!piece.homes[0].memory) to.free_after = ring_free_after_;
  if (!to.host_is_filled) bytes_read_ += WeightBytes(piece);
  piece.transfer = loader_.Start(piece.stored, std::move(to), Urgency::kAhead);
  return true;
}

std::byte* Spine::TakePlace(Piece& piece, size_t tier) {
  auto& [pool, ring_memory, ring] = tiers_[tier];
  Buffer& home = piece.homes[tier].memory;
  const size_t bytes = piece.images[tier].bytes;
  if (!home) return ring_memory.data() + ring.Take(bytes);
  if (home.data() == nullptr) {
    home = {};
    home = pool->Allocate(bytes, "the spine");
  }
  return home.data();
}

std::exception_ptr Spine::AwaitTransfer(Piece& piece) {
  if (!piece.transfer) return nullptr;
  std::exception_ptr error = loader_.Wait(std::exchange(piece.transfer, nullptr));
  if (error) return error;
  for (Home& home : piece.homes) home.filled = static_cast<bool>(home.memory);
  return nullptr;
}

void Spine::ReturnRingPlaces(const Piece& piece) {
  for (size_t tier = 0; tier < tiers_.size(); ++tier) {
    if (!piece.homes[tier].memory) tiers_[tier].ring.ReturnOldest();
  }
  if (!piece.homes[0].memory) ring_free_after_ = backend_.InsertFence();
}

}  // namespace deltafin
