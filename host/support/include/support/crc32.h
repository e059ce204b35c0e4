// CRC-32, as in zlib. `crc` is that of the bytes before, or 0.
#pragma once

#include "hopsum/bytes.h"

namespace hopsum {

using Crc32 = uint32_t (*)(uint32_t crc, ByteView bytes);

// For data. It needs libdeflate.
uint32_t fast_crc32(uint32_t crc, ByteView bytes);

// For names, in code that must build with no library.
inline uint32_t bitwise_crc32(uint32_t crc, ByteView bytes) {
  crc = ~crc;
  for (const uint8_t byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1) * 0xEDB88320;
  }
  return ~crc;
}

}  // namespace hopsum
