// Finds the tensors in safetensors files, without loading them.
#pragma once

#include "hopsum/operation.h"

namespace hopsum {

// One safetensors file, whose header has been checked against its size.
struct Shard {
  std::vector<std::string> names;  // in the order of their bytes
  MessageRun tensors;
  std::string path = {};
};

// `path` is a safetensors file, an index, or a folder, of which it reads the files that the model's loader would. The
// tensors of a pipeline's component or of a module are named SUBFOLDER.TENSOR. Visits one open file at a time.
//
// Returns a note that names the folder's other safetensors files, or an empty string if there are none.
//
// Throws if the folder leaves a choice, a file changes during its visit, a shard or a listed tensor is missing, a name
// comes twice, or there is no tensor. Errors name the file.
std::string for_each_shard(const std::string& path, const std::function<void(const Shard&)>& visit,
                           Caching caching = Caching::kAuto);

}  // namespace hopsum
