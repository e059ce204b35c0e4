#include "support/crc32.h"

#include <libdeflate.h>

namespace hopsum {

uint32_t fast_crc32(uint32_t crc, ByteView bytes) { return libdeflate_crc32(crc, bytes.data(), bytes.size()); }

}  // namespace hopsum
