#include "checksums/compression.h"

namespace hopsum::checksums {

constinit const Code kAvx512{compressors<64>(), {2, 2, 2, 2}, {2, 4, 10, 2}};

}  // namespace hopsum::checksums
