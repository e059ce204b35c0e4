#pragma once

#include "interpreter.h"

namespace hopsum::python {

// What hopsum.check_weights needs: checkpoints, their slices and saved lists, and comparing slices with tensors.
void bind_stored_weights(nb::module_& module);

}  // namespace hopsum::python
