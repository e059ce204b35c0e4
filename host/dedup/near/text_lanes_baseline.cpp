#include "dedup/near/text_lanes_template.h"

namespace hopsum::dedup {
namespace {

using Chars = uint8_t __attribute__((vector_size(16)));
using Halves = uint32_t __attribute__((vector_size(16)));
using Wholes = uint64_t __attribute__((vector_size(16)));

}  // namespace

constinit const TextLanes kBaselineTextLanes = TextLoops<Chars, Halves, Wholes>::lanes();

}  // namespace hopsum::dedup
