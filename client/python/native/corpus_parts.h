#pragma once

#include "interpreter.h"

namespace hopsum::python {

// Adds what a job needs to copy a corpus whose shards it reads and writes itself: the list of them, and OutputFolder.
void bind_corpus_parts(nb::module_& module);

}  // namespace hopsum::python
