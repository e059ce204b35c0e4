#include "checksums/compression.h"

namespace hopsum::checksums {

constinit const Code kAvx2{compressors<32>(), {3, 4, 3, 4}, {3, 6, kNever, 4}};

}  // namespace hopsum::checksums
