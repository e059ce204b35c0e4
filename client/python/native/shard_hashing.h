#pragma once

#include "interpreter.h"

namespace hopsum::python {

// The two halves of hashing a tensor whose bytes lie in several processes.
void bind_shard_hashing(nb::module_& module);

}  // namespace hopsum::python
