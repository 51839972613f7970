#pragma once

#include <functional>

#include "base/threads/worker_pool.h"
#include "store/store.h"

namespace deltafin::install {

// Gives an item's payload, and brings its form, state and checksum up to date. An item that it
// leaves absent is not written. It is called on several threads.
using PayloadMaker = std::function<Bytes(store::Item&)>;

// Writes the group's next generation by the store's layout, beside the present one, and reads every
// copy back from the drives. It takes effect when the returned index is saved. A failure removes
// the new files.
store::Group WriteGroup(const store::Store& store, const store::Group& group,
                        const PayloadMaker& make_payload, WorkerPool& workers);

}  // namespace deltafin::install
