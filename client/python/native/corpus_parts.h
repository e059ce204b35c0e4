#pragma once

#include "interpreter.h"

namespace hopsum::python {

// Adds what deduplicating Parquet needs and can have with no outside library.
void bind_corpus_parts(nb::module_& module);

}  // namespace hopsum::python
