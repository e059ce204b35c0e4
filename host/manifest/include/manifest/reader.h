#pragma once

#include <functional>
#include <optional>
#include <string>

#include "support/line_reader.h"

namespace hopsum {

class Storage;

struct ManifestLine {
  std::string name;
  Bytes digest;
  std::string tag;  // empty in a plain line
};

// In hex or base64. It is never empty.
std::optional<Bytes> parse_digest(std::string_view text);

// Nothing for a blank line or a comment. Throws with the cause if the line is malformed.
// With `verbatim`, as for -z, the line has no escapes and no carriage return to drop.
std::optional<ManifestLine> parse_manifest_line(std::string_view line, bool verbatim);

// Calls `on_line` for each line of a manifest, and `on_malformed` with the line number and the cause for each one that
// is malformed or for which `on_line` throws kInvalidArgument. Throws if the file is no manifest at all.
// With `storage`, the path may be a URL.
void read_manifest(const std::string& path, bool zero_terminated, const std::function<void(ManifestLine)>& on_line,
                   const std::function<void(const Error&)>& on_malformed, Storage* storage = nullptr);

// The two halves of that, for any form of line. `take` says whether the line held a digest.
LineReader open_lines(const std::string& path, bool zero_terminated, Storage* storage);
void read_lines(LineReader& lines, const std::string& path, bool zero_terminated,
                const std::function<bool(std::string_view)>& take,
                const std::function<void(const Error&)>& on_malformed);

}  // namespace hopsum
