#pragma once

#include "interpreter.h"

namespace hopsum::python {

// Takes a batch of items from an iterator, and gives their digests. The list is empty once there are no more.
nb::list hash_next_items(nb::handle iterator, const Parameters& parameters);

}  // namespace hopsum::python
