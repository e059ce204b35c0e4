// Lists with a line for each tensor of a safetensors checkpoint, named CHECKPOINT#TENSOR.
#pragma once

#include "storage/function_policy.h"

namespace hopsum {

// A tensor's name as a list has it, so that the last # of a line ends the checkpoint's path; and the reverse.
std::string listed_tensor_name(const std::string& tensor);
std::string tensor_name_of(const std::string& listed);

// The lines of a list that are of one checkpoint and one function.
struct ListedCheckpoint {
  std::string path;
  std::shared_ptr<const HashFunction> function;
  std::vector<std::pair<std::string, Bytes>> tensors = {};  // by their listed names
};

// Throws if there is no line that it can use.
std::vector<ListedCheckpoint> read_tensor_list(const std::string& list, bool zero_terminated, CheckPolicy& policy,
                                               const std::function<void(const Error&)>& on_malformed, Storage& storage);

// The lines of all of them, as those of one checkpoint at `path`. Throws if they are of several functions.
ListedCheckpoint join_listed(const std::string& list, const std::vector<ListedCheckpoint>& checkpoints,
                             const std::string& path);

}  // namespace hopsum
