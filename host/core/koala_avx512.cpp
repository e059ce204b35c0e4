#include "core/koala_round.h"
#include "core/lanes.h"

namespace hopsum::avx512 {

void feed_koala_forward(uint64_t* states) { koala::feed_forward_sliced<Lane<Words8>>(states); }

}  // namespace hopsum::avx512
