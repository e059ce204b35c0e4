// Finds the tensors in safetensors files, without loading them.
#pragma once

#include "hopsum/operation.h"

namespace hopsum {

struct TensorForm {
  std::string type;  // as the header names it, such as BF16
  std::vector<uint64_t> shape;
};

// One safetensors file, whose header has been checked against its size.
struct Shard {
  std::vector<std::string> names;  // in the order of their bytes
  MessageRun tensors;
  std::string path = {};
  std::vector<TensorForm> forms = {};
};

// Where a checkpoint's files are: on this machine, unless it is overridden.
class CheckpointPlace {
 public:
  struct Entry {
    std::string name;
    bool is_folder;  // and no link to one
  };

  virtual ~CheckpointPlace() = default;

  virtual std::shared_ptr<Source> open(const std::string& path, Caching caching) const;
  virtual Bytes read(const std::string& path, size_t limit) const;
  virtual bool is_folder(const std::string& path) const;
  virtual std::vector<Entry> list(const std::string& folder) const;  // only its errors name what they are about
};

// `path` is a safetensors file, an index, or a folder, of which it reads the files that the model's loader would. The
// tensors of a pipeline's component or of a module are named SUBFOLDER.TENSOR. Visits one open file at a time.
//
// Returns a note that names the folder's other safetensors files, or an empty string if there are none.
//
// Throws if the folder leaves a choice, a file changes during its visit, a shard or a listed tensor is missing, a name
// comes twice, or there is no tensor. Errors name the file.
std::string for_each_shard(const std::string& path, const std::function<void(const Shard&)>& visit,
                           Caching caching = Caching::kAuto, const CheckpointPlace& place = {});

}  // namespace hopsum
