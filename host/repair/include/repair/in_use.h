#pragma once

namespace hopsum::mend {

// Throws if this file or device is mounted, is behind a loop device, or is locked by QEMU or by another repair.
// With `keeps_out`, neither of those two can start on it until it is closed.
void check_not_in_use(int descriptor, bool keeps_out);

}  // namespace hopsum::mend
