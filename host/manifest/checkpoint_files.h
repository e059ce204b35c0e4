// Chooses the files of a checkpoint as transformers, diffusers and sentence-transformers do.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "manifest/checkpoint.h"

namespace hopsum::checkpoint {

struct ChosenFile {
  std::string prefix;                // of its tensors' names, which is "unet." for that component of a pipeline
  std::vector<std::string> indexed;  // the tensors that an index puts in it
};

// By their paths.
using ChosenFiles = std::map<std::string, ChosenFile>;

// Throws if the choice is the user's to make, or if the files' names show that one is missing.
ChosenFiles choose_files(const std::string& path, const CheckpointPlace& place);

// Names the safetensors files in or below the folder `path` that were not chosen. Empty if there are none.
std::string note_on_other_files(const std::string& path, const ChosenFiles& chosen, const CheckpointPlace& place);

}  // namespace hopsum::checkpoint
