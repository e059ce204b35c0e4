#pragma once

#include "process_engine.h"

namespace hopsum::python {

// Hashes each row of what has Arrow's C data interface, in place. Gives the number of rows, their validity bitmap or
// None, and their digests.
nb::tuple hash_column(ProcessEngine& engine, nb::handle source, const Parameters& parameters);

}  // namespace hopsum::python
