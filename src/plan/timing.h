#pragma once

#include <cstddef>

#include "plan/machine.h"
#include "tensor/spine_form.h"

namespace deltafin {
class Backend;
struct Catalog;
}  // namespace deltafin

namespace deltafin::plan {

struct SpeedTest {
  SpineForm spine = SpineForm::kExact;
  size_t threads = 1;           // The back end's.
  size_t room_bytes = 0;        // The test's RAM limit. It always takes a few rows of weights.
  bool times_decoding = false;  // Coded experts are timed even if the catalog's are plain.
};

// Times a new back end and its partners, in about a second each, on random weights as wide as the
// model's. The memory is left for NoteMemory.
Machine TimeMachine(Backend& backend, const Catalog& catalog, const SpeedTest& test);

// Takes the budgets and what is in use of them from a new back end like the one that was timed.
void NoteMemory(Backend& backend, size_t program_bytes, Machine& machine);

}  // namespace deltafin::plan
