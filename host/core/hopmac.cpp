#include "hopsum/hopmac.h"

#include "core/wipe.h"

namespace hopsum {

Parameters hopmac_inner_parameters(const Parameters& parameters) {
  if (!parameters.algorithm.has_hopmac) {
    throw Error(ErrorKind::kInvalidArgument,
                "HopMAC is defined for KT128 and KT256, not " + std::string(parameters.algorithm.tag));
  }
  parameters.validate();
  return {parameters.algorithm, parameters.algorithm.cv_size, parameters.customization};
}

Hasher hopmac_outer(ByteView key, ByteView inner_digest, const Algorithm& algorithm) {
  if (key.empty()) throw Error(ErrorKind::kInvalidArgument, "the key is empty");
  if (inner_digest.size() != hopmac_inner_parameters({algorithm}).length) {
    throw Error(ErrorKind::kInvalidArgument, "HopMAC's inner digest must be as long as a chaining value");
  }
  Hasher outer(algorithm);
  outer.finish_with(key, inner_digest);
  wipe_stack();
  return outer;
}

Bytes hopmac(ByteView key, ByteView message, const Parameters& parameters) {
  Hasher outer = hopmac_outer(key, hash(message, hopmac_inner_parameters(parameters)), parameters.algorithm);
  Bytes tag(parameters.length);
  outer.squeeze(tag);
  outer.reset();
  wipe_stack();
  return tag;
}

bool equal_in_constant_time(ByteView a, ByteView b) {
  if (a.size() != b.size()) return false;
  volatile uint8_t difference = 0;
  for (size_t index = 0; index < a.size(); ++index) difference = difference | (a[index] ^ b[index]);
  return difference == 0;
}

}  // namespace hopsum
