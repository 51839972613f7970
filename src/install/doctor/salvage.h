#pragma once

// Getting a stored item from the store or, where that has lost it, from the source.

#include "install/source.h"
#include "store/store.h"

namespace deltafin::install {

// Throws unless each stripe has a file that opens, or the source is there. It reads no weights.
void RequireSalvageable(const store::Store& store, const store::Group& group,
                        const store::Item& item, Source& source);

// Reads an item's payload from the store, or else from the source. Throws both causes if neither
// has it.
Bytes SalvagePayload(const store::Store& store, const store::Group& group, const store::Item& item,
                     Source& source);

}  // namespace deltafin::install
