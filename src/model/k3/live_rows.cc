#include "model/k3/live_rows.h"

#include <algorithm>

namespace deltafin {
namespace {

template <typename Value>
void Erase(std::vector<Value>& values, size_t first, size_t count) {
  values.erase(values.begin() + first, values.begin() + first + count);
}

bool IsCancelled(const PlacedSegment& placed) {
  return placed.segment.cancellation != nullptr && placed.segment.cancellation->is_requested();
}

}  // namespace

LiveRows::LiveRows(const ModelConfig& config, Backend& backend, const PassRequest& request,
                   Workspace space, PassResult& result)
    : config_(config),
      backend_(backend),
      request_(request),
      space_(std::move(space)),
      result_(result) {
  result_.dropped.assign(request.segments.size(), false);
  Place();
}

void LiveRows::DropCancelled() {
  for (auto cancelled = std::ranges::find_if(segments_, IsCancelled); cancelled != segments_.end();
       cancelled = std::ranges::find_if(segments_, IsCancelled)) {
    if (segments_.size() == 1) throw Error(ErrorKind::kCancelled, "interrupted");
    Drop(*cancelled);
    Place();
  }
}

void LiveRows::Drop(const PlacedSegment& placed) {
  const size_t rows = placed.segment.rows.size();
  const size_t later_rows = space_.sum.count - placed.first_row - rows;
  std::vector<Rows> lasting = space_.saved;
  lasting.push_back(space_.sum);
  // The rows move by way of a buffer that is free between layers, because a copy may not overlap
  // itself.
  const Rows spare = space_.in.Slice(0, later_rows);
  for (size_t i = 0; i < lasting.size() && later_rows > 0; ++i) {
    backend_.Copy(lasting[i].Slice(placed.first_row + rows, later_rows), spare);
    backend_.Copy(spare, lasting[i].Slice(placed.first_row, later_rows));
  }
  for (std::vector<float>& tap : result_.taps) {
    Erase(tap, placed.first_row * config_.hidden, rows * config_.hidden);
  }
  Erase(result_.state_copies, placed.state_copies.data() - result_.state_copies.data(),
        placed.state_copies.size());
  result_.dropped[&placed.segment - request_.segments.data()] = true;
}

void LiveRows::Place() {
  segments_.clear();
  PassSize size;
  std::span<const SequenceState> copies = result_.state_copies;
  for (size_t index = 0; index < request_.segments.size(); ++index) {
    if (result_.dropped[index]) continue;
    const Segment& segment = request_.segments[index];
    segments_.push_back({segment, size.rows, copies.first(segment.copy_state_after_rows.size())});
    copies = copies.subspan(segment.copy_state_after_rows.size());
    size.rows += segment.rows.size();
    size.logit_rows += segment.logit_rows.size();
  }
  space_ = space_.Shortened(size, config_.router.top_k);
}

}  // namespace deltafin
