#pragma once

namespace hopsum {

// Which symbolic links a walk follows. One leads outside if the walk would not reach its target by itself.
enum class Links {
  kNone,
  kRefuseOutside,  // one that leads outside is an error
  kFilesOutside,   // one to a file outside is that file, and one to a folder outside is an error
  kAll,            // one that leads nowhere, or round in a loop, is an error
};

}  // namespace hopsum
