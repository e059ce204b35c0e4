// The keywords that choose a function and a back end.
#pragma once

#include "hopsum/engine.h"
#include "interpreter.h"

namespace hopsum::python {

// Clipped to what the type holds.
Py_ssize_t integer_of(nb::handle number);

uint64_t length_of(nb::handle number);

// The result is not yet validated. `key` is null for a call that takes no key.
Parameters parameters_from(const nb::dict& options, std::optional<nb::bytes>* key);

Backend backend_named(const std::string& name);

}  // namespace hopsum::python
