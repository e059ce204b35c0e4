#pragma once

#include "input/file.h"

namespace hopsum {

// For a file on the network, small reads then fetch whole blocks, which are kept for their neighbours. A request for
// each cluster of an image would take far too long. Any other file stays as it is.
Opened with_block_cache(Opened file);

}  // namespace hopsum
