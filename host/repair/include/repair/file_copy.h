// Making the file that takes another's place.
#pragma once

#include "hopsum/engine.h"

namespace hopsum::mend {

// Makes the file hold just the source's bytes, and gives their KT128 digest. The source's holes stay holes, and so do
// all pages of zeros if `is_sparse`.
Bytes copy_content(Engine& engine, const std::shared_ptr<Source>& source, int descriptor, bool is_sparse);

// Gives a file the owner, extended attributes, access list, mode and times of another. Throws if it cannot.
void copy_attributes(int from, int to);

}  // namespace hopsum::mend
