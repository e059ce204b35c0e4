#include "dedup/outputs.h"

namespace hopsum::dedup {

void require_new_name(const std::optional<std::string>& path) {
  if (path && FileId::of(*path)) throw Error(ErrorKind::kIo, *path + ": it exists, and an output goes to a new file");
}

std::unique_ptr<OutputFile> new_output(const std::optional<std::string>& path, std::span<const ScannedFile> inputs) {
  if (!path) return nullptr;
  if (inputs.empty()) throw Error(ErrorKind::kIo, *path + ": not written, since no file was found");
  mode_t mode = 0666;
  for (const ScannedFile& file : inputs) {
    if (mode != 0600) mode &= mode_no_more_open_than(file.path == "-" && !file.open_stream ? "./-" : file.path, *path);
  }
  return std::make_unique<OutputFile>(*path, false, mode);
}

void note_not_written(const std::optional<std::string>& path, Listener& listener) {
  if (path) listener.on_note(*path + ": not written, since it would be incomplete", {});
}

}  // namespace hopsum::dedup
