#include "checksums/compression.h"

namespace hopsum::checksums {

constinit const Code kScalar{compressors<0>(), {1, 1, 1, 1}, {1, 1, 1, 1}};

#ifdef __aarch64__
constinit const Code kNeon{compressors<16>(), {3, 3, 3, kNever}, {3, kNever, kNever, kNever}};
#endif

}  // namespace hopsum::checksums
