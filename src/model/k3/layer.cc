#include "model/k3/layer.h"

namespace deltafin {

void Layer::Project(Role role, Rows x, Rows out) const {
  weights.spine().Lease({index, role}, [&](const WeightView& piece, size_t first_row) {
    if (request.cancellation != nullptr) request.cancellation->ThrowIfRequested();
    backend.MatMul(piece, x, out.Columns(first_row, piece.shape.rows));
  });
  if (request.on_progress) request.on_progress(index, weights.spine().ShareLeased());
}

}  // namespace deltafin
