#pragma once

// Turns present items into reads. Their files must be numbered as in the catalog's FileTable.

#include <span>

#include "format/catalog.h"
#include "store/layout/item.h"

namespace deltafin::store {

// An expert's layout: the values of its three matrices, and then their scales.
WeightLayout LayOutExpert(const ModelConfig& config, Encoding encoding);
// The buffer size that reading any expert of that layout needs.
size_t RoomForExpert(const WeightLayout& layout);

// The layout and stored size of a typical expert, with no reads. BF16 experts have only one form.
StoredWeights TypicalExpert(const WeightLayout& layout,
                            Item::Form form = Item::Form::kPackedScales);
// The layout of a coded expert of that size, with no reads.
StoredWeights CodedExpertOfSize(const WeightLayout& layout, size_t coded_bytes);

// A coded expert's signs are not read.
StoredWeights LocateExpertItem(const Item& item, const WeightLayout& layout);
StoredWeights LocateRowsItem(const Item& item, size_t cols);
// `parts` are all the items of one unpacked tensor, in order.
StoredValues LocateValuesIn(std::span<const Item> parts, size_t first, size_t count);

}  // namespace deltafin::store
