#pragma once

#include "interpreter.h"

namespace hopsum::python {

// Takes a batch of items from an iterator, and adds their digests to the list; none once there are no more. If an item
// cannot be had, those before it are added before the error is thrown.
void hash_next_items(nb::handle iterator, const Parameters& parameters, nb::list& digests);

}  // namespace hopsum::python
