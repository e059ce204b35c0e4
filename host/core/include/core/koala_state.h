// One Koala state in packed words. Nothing here branches on, or indexes by, a secret.
#pragma once

#include "hopsum/koala.h"

namespace hopsum::koala {

using Words = std::array<uint64_t, 5>;

// Throws if the last byte is neither 0 nor 1.
Words to_words(const State& state);

// x ^ P(x).
Words feed_forward(const Words& state);

// One step of the PRF.
Words absorb_block(Words state, uint64_t block, bool last);

}  // namespace hopsum::koala
