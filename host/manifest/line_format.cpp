#include "hopsum/manifest.h"
#include "support/ascii.h"
#include "support/json.h"

namespace hopsum {

void format_line(const LineFormat& format, const FileDigest& digest, const std::function<void(std::string_view)>& write,
                 std::span<const std::pair<const char*, uint64_t>> counts) {
  using Form = LineFormat::Form;
  std::string before, after;
  if (format.form == Form::kJson) {
    Json object = json_named(digest.name);
    object.update(
        {{"algorithm", to_lower(digest.tag)}, {"size", digest.output.size}, {"backends", digest.output.usage}});
    for (const auto& [key, count] : counts) object[key] = count;
    object["digest"] = "";
    before = json_text(object, format.for_terminal);
    after = before.substr(before.size() - 2);
    before.resize(before.size() - 2);
  } else if (format.form == Form::kPlain || format.form == Form::kTagged) {
    const std::string shown = format.for_terminal      ? printable(digest.name)
                              : format.zero_terminated ? digest.name
                                                       : escape_name(digest.name);
    // As in coreutils, a line whose name is escaped starts with a backslash.
    if (shown != digest.name) before = "\\";
    if (format.form == Form::kTagged) {
      before.append(digest.tag).append(" (" + shown + ") = ");
    } else {
      after = (format.marks_binary ? " *" : "  ") + shown;
    }
  }
  if (format.form != Form::kRaw) after += format.zero_terminated && format.form != Form::kJson ? '\0' : '\n';

  write(before);
  Bytes piece;
  for (uint64_t left = digest.length; left > 0; left -= piece.size()) {
    piece.resize(std::min<uint64_t>(left, 64 << 10));
    digest.output.squeeze(piece);
    format.form == Form::kRaw ? write(chars_of(piece)) : write(to_hex(piece));
  }
  write(after);
}

}  // namespace hopsum
