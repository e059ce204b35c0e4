#pragma once

#include "hopsum/hasher.h"

namespace hopsum {

// HopMAC (RFC 9861, section 4) with KT128 or KT256: KT(key, customization = KT(message, customization)).
// An empty key throws. The library wipes its own copies of the key; the caller wipes the original.
Bytes hopmac(ByteView key, ByteView message, const Parameters& parameters = {});

// HopMAC in two steps, so that the message can be hashed anywhere while the key stays here.
// First hash the message with these parameters...
Parameters hopmac_inner_parameters(const Parameters& parameters);

// ...then squeeze the tag from the result, and reset it: its state can be inverted to the key.
Hasher hopmac_outer(ByteView key, ByteView inner_digest, const Algorithm& algorithm);

// Compares tags in a time that depends only on their lengths.
bool equal_in_constant_time(ByteView a, ByteView b);

}  // namespace hopsum
