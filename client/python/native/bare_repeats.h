#pragma once

#include "python_workers.h"

namespace hopsum::python {

// Stands in for the library's job in an install that has only a compiler: it copies the inputs less their exact
// repeats, and does no more. It keeps the GIL, and gives the totals.
nb::dict drop_exact_repeats(const dedup::Comparison& data, const std::string& destination,
                            const dedup::CutOptions& options, PythonWorkers& workers, nb::list notes);

}  // namespace hopsum::python
