#pragma once

// Getting a stored item from the store or, where that has lost it, from the source.

#include "format/store/store.h"
#include "install/source.h"

namespace deltafin {

// Throws unless each stripe has a file that opens, or the source is there. It reads no weights.
void RequireSalvageable(const Store& store, const Group& group, const Item& item, Source& source);

// Throws with both causes if neither has it.
Bytes SalvagePayload(const Store& store, const Group& group, const Item& item, Source& source);

}  // namespace deltafin
