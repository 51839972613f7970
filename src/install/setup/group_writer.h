#pragma once

#include <functional>

#include "base/crew.h"
#include "format/store/store.h"

namespace deltafin {

// Gives an item's payload, and brings its form, state and checksum up to date. An item that it
// leaves absent is not written. It is called on several threads.
using PayloadMaker = std::function<Bytes(Item&)>;

// Writes the group's next generation by the store's layout, beside the present one, and reads every
// copy back from the drives. It takes effect when the returned index is saved. A failure removes
// the new files.
Group WriteGroup(const Store& store, const Group& group, const PayloadMaker& make_payload,
                 Crew& crew);

}  // namespace deltafin
