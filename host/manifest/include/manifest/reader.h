#pragma once

#include <functional>
#include <optional>
#include <string>

#include "hopsum/bytes.h"
#include "hopsum/error.h"

namespace hopsum {

struct ManifestLine {
  std::string name;
  Bytes digest;
  std::string tag;  // empty in a plain line
};

// Nothing for a blank line or a comment. Throws with the cause if the line is malformed.
// With `verbatim`, as for -z, the line has no escapes and no carriage return to drop.
std::optional<ManifestLine> parse_manifest_line(std::string_view line, bool verbatim);

// Calls `on_line` for each line of a manifest, and `on_malformed` with the line number and the cause for each one that
// is malformed or for which `on_line` throws kInvalidArgument. Throws if the file is no manifest at all.
void read_manifest(const std::string& path, bool zero_terminated, const std::function<void(ManifestLine)>& on_line,
                   const std::function<void(const Error&)>& on_malformed);

}  // namespace hopsum
