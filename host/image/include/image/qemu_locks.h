#pragma once

#include "input/file.h"

namespace hopsum {

// Throws if QEMU has the file open for writing, since some of the guest's disk may then be only in QEMU's memory.
// The source that it returns tests that again in `check_unchanged`.
Opened honour_qemu_locks(Opened file);

// For one who is going to write the file. Throws if QEMU has it open even for reading, or another such writer has.
// With `keeps_out`, neither can open it until `descriptor` is closed.
void check_qemu_has_no_lock(int descriptor, bool keeps_out);

}  // namespace hopsum
