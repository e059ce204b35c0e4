#pragma once

#include "hopsum/engine.h"

namespace hopsum::mend {

// Pieces together a file of `size` bytes from copies that are damaged in different places. Where they differ, it first
// takes what most of them have, and then tries a limited number of other choices. Null if nothing `is_right`.
std::shared_ptr<Source> piece_together(const std::vector<std::shared_ptr<Source>>& copies, uint64_t size,
                                       Engine& engine,
                                       const std::function<bool(const std::shared_ptr<Source>&)>& is_right);

}  // namespace hopsum::mend
