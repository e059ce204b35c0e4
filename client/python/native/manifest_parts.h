#pragma once

#include "interpreter.h"

namespace hopsum::python {

// Adds the two ends of `hopsum -r -o`, for a caller that has the files hashed elsewhere: ManifestWalk and ManifestFile.
void bind_manifest_parts(nb::module_& module);

}  // namespace hopsum::python
