#pragma once

namespace hopsum {

// Which symbolic links a walk follows. A link "leads outside" if the walk would not reach its target without it.
enum class Links {
  kNone,
  kRefuseOutside,  // follow none, and fail on a link that leads outside
  kFilesOutside,   // read a link to a file outside as that file, and fail on a link to a folder outside
  kAll,            // follow every link, and fail on one that leads nowhere or into a loop
};

}  // namespace hopsum
