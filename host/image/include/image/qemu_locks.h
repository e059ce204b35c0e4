#pragma once

#include "input/file.h"

namespace hopsum {

// Throws if QEMU has the file open for writing, since some of the guest's disk may then be only in QEMU's memory.
// The source that it returns tests that again in `check_unchanged`.
Opened honour_qemu_locks(Opened file);

}  // namespace hopsum
