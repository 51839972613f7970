#pragma once

// How the engine reads items that are present. Their files are numbered as in a catalog's table.

#include <span>

#include "format/catalog.h"
#include "store/layout/item.h"

namespace deltafin::store {

// The codes of the three matrices, and then their scales.
WeightLayout LayOutExpert(const ModelConfig& config, Encoding encoding);
// What reading any expert of that layout takes.
size_t RoomForExpert(const WeightLayout& layout);

// What reading a usual one gives, with no reads.
StoredWeights TypicalExpert(const WeightLayout& layout);

StoredWeights LocateExpertItem(const Item& item, const WeightLayout& layout);
StoredWeights LocateRowsItem(const Item& item, size_t cols);
// `parts` are all of a tensor that is not packed, in order.
StoredValues LocateValuesIn(std::span<const Item> parts, size_t first, size_t count);

}  // namespace deltafin::store
