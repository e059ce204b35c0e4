#pragma once

#include <memory>

#include "hopsum/bytes.h"

namespace hopsum::dedup {

// Decodes one compressed format.
class Codec {
 public:
  Codec() = default;
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;
  virtual ~Codec() = default;

  // Takes from the front of both. Returns whether the file may end here.
  virtual bool decode(ByteView& input, MutableBytes& output) = 0;
};

// For what `compress` writes.
std::unique_ptr<Codec> make_lzw_codec();

}  // namespace hopsum::dedup
