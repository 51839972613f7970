#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "base/spine_form.h"
#include "weights/ring.h"
#include "weights/tiers.h"

namespace deltafin {

// Some rows of a spine matrix: the unit that is placed, read and leased.
struct SpinePiece {
  TensorId id;
  size_t first_row = 0;
  StoredWeights stored;
  Image kept;  // How it lies in host memory when it has a home.

  // The host memory that it takes on its way in.
  size_t TransitBytes() const { return stored.image.bytes; }
};

// The matrices in their order of use, cut into pieces of at most `piece_bytes` where they can be.
// The cuts depend on no budget, because a back end may sum by the shape of the weights.
std::vector<SpinePiece> CutSpine(const Catalog& catalog, size_t piece_bytes, SpineForm form);

// The matrices that every pass uses. Each piece has a home in a tier if there is room, which it
// fills on its first use, so computing starts while the spine loads. The rest go through a ring in
// each pass, ahead of their use.
class Spine {
 public:
  // `ring_bytes` is for each tier, and holds at least the largest piece.
  Spine(std::vector<SpinePiece> pieces, Backend& backend, Loader& loader,
        const std::array<size_t, kMaxTiers>& ring_bytes);

  // Between passes: gives homes from the tier's spare memory, and takes them back until
  // `wanted_bytes` are spare. Fill the tiers in order.
  void Fill(size_t tier);
  void Vacate(size_t tier, size_t wanted_bytes);
  size_t HeldBytes(size_t tier) const;
  // What the pieces with no home in this tier, or a nearer one, would take in it.
  size_t HomelessBytes(size_t tier) const;

  // A pass leases every matrix once, in the order of ListSpine.
  void BeginPass(bool with_head);
  // Calls `use` for each piece. The view is valid for the operations that `use` queues.
  void Lease(TensorId id, const std::function<void(const WeightView&, size_t first_row)>& use);
  // A matrix out of its turn, if it is whole in the back end's memory. Valid for this pass.
  std::optional<WeightView> Peek(TensorId id) const;
  // Also after a failure. No read is in flight when it returns.
  void EndPass() noexcept;

  // How much of the pass's arithmetic on the spine has been queued, from 0 to 1.
  double ShareLeased() const;
  uint64_t bytes_read() const { return bytes_read_; }

 private:
  struct Home {
    Buffer memory;  // Only reserved until its first use, because pinning memory is slow.
    bool filled = false;
  };
  struct Piece : SpinePiece {
    std::array<Image, kMaxTiers> images;
    std::array<Home, kMaxTiers> homes;
    // For the pass under way.
    Loader::Ticket transfer;
    std::byte* nearest = nullptr;

    bool HasHomeWithin(size_t tier) const { return homes[0].memory || homes[tier].memory; }
  };
  struct Tier {
    MemoryPool* pool;
    Buffer ring_memory;
    Ring ring;
  };

  void ReadAhead();
  bool TryToStart(Piece& piece);
  std::byte* TakePlace(Piece& piece, size_t tier);
  std::exception_ptr AwaitTransfer(Piece& piece);
  void ReturnRingPlaces(const Piece& piece);

  Backend& backend_;
  Loader& loader_;
  std::vector<Tier> tiers_;
  std::vector<Piece> pieces_;
  std::vector<size_t> home_order_;
  std::shared_ptr<Fence> ring_free_after_;
  size_t next_to_lease_ = 0;
  size_t next_to_start_ = 0;
  size_t pass_end_ = 0;  // 0 between passes.
  uint64_t bytes_read_ = 0;
};

}  // namespace deltafin
