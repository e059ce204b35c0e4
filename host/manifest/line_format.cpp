#include "hopsum/manifest.h"
#include "manifest/manifest_file.h"
#include "support/ascii.h"
#include "support/json.h"

namespace hopsum {

void format_line(const LineFormat& format, const FileDigest& digest, const std::function<void(std::string_view)>& write,
                 std::span<const std::pair<const char*, uint64_t>> counts) {
  using Form = LineFormat::Form;
  LineFrame frame;
  if (format.form == Form::kJson) {
    Json object = json_named(digest.name);
    object.update(
        {{"algorithm", to_lower(digest.tag)}, {"size", digest.output.size}, {"backends", digest.output.usage}});
    for (const auto& [key, count] : counts) object[key] = count;
    object["digest"] = "";
    const std::string text = json_text(object, format.for_terminal);
    frame = {text.substr(0, text.size() - 2), "\"}\n"};
  } else {
    const std::string& name = digest.name;
    frame = LineFrame::of(format, digest.tag, name,
                          format.for_terminal      ? printable(name)
                          : format.zero_terminated ? name
                                                   : escape_name(name));
  }

  write(frame.before);
  Bytes piece;
  for (uint64_t left = digest.length; left > 0; left -= piece.size()) {
    piece.resize(std::min<uint64_t>(left, 64 << 10));
    digest.output.squeeze(piece);
    format.form == Form::kRaw ? write(chars_of(piece)) : write(to_hex(piece));
  }
  write(frame.after);
}

}  // namespace hopsum
