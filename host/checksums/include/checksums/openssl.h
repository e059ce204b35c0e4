#pragma once

#include "checksums/checksums.h"

namespace hopsum::checksums {

// Gives whole blocks of one message to OpenSSL, whose assembly is the fastest for that. False if the system has no
// OpenSSL 3, or if the process has so far hashed too little to be worth loading it.
bool compress_with_openssl(Function function, std::span<uint8_t> state, std::span<const uint8_t> blocks);

}  // namespace hopsum::checksums
