#pragma once

#include <cstddef>
#include <optional>

#include "base/threads/thread_pool.h"
#include "format/catalog.h"
#include "tensor/views.h"

namespace deltafin {

// How many threads are worth giving to Recode on this machine.
size_t CountRecodingThreads();

// Converts a BF16 or packed matrix to the encoding of `to`, in `memory`. The bytes do not depend on
// the threads. If a packed matrix has too little room for its escapes, nothing is written and their
// number is returned.
std::optional<size_t> Recode(ThreadPool& pool, const WeightView& from,
                             const WeightLayout::Matrix& to, std::byte* memory);

}  // namespace deltafin
