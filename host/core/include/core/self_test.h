// Known-answer tests. Each throws with what went wrong.
#pragma once

#include "hopsum/hasher.h"

namespace hopsum {

void self_test(const CpuKernel& kernel);

// For testing other back ends. The first call writes a message of a little over ten chunks at the start of `room`, and
// the others check its digest.
ByteView write_test_message(MutableBytes room);
void check_test_digest(const Algorithm& algorithm, ByteView digest);
void check_test_digest(Hasher& finished);

}  // namespace hopsum
