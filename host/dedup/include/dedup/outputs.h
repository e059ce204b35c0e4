#pragma once

#include "dedup/scan.h"
#include "support/output_file.h"

namespace hopsum::dedup {

// Throws if the name is taken.
void require_new_name(const std::optional<std::string>& path);

// A file that is no more open than any of `inputs`. Null without a path.
std::unique_ptr<OutputFile> new_output(const std::optional<std::string>& path, std::span<const ScannedFile> inputs);

// For a job in which something failed.
void note_not_written(const std::optional<std::string>& path, Listener& listener);

}  // namespace hopsum::dedup
