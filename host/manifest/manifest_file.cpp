#include "manifest/manifest_file.h"

#include <algorithm>
#include <filesystem>

#include "manifest/reader.h"
#include "support/records.h"

namespace hopsum {
namespace {

// Whether hopsum could have written the file. A dated note also starts with hex digits, but with few.
bool looks_like_a_manifest(const std::string& path, LineFormat::Form form, uint64_t length) {
  Bytes start(size_t{4} << 20);
  start.resize(File::open(path)->read_next(start));
  std::string line(chars_of(start).substr(0, chars_of(start).find_first_of(std::string_view("\n\0", 2))));
  if (start.empty() || (line.starts_with("{\"name\":") && line.find("\"backends\":") != std::string::npos)) return true;
  if (form == LineFormat::Form::kDigestOnly) line += "  -";
  try {
    const std::optional<ManifestLine> parsed = parse_manifest_line(line, false);
    return parsed && parsed->digest.size() >= std::min<uint64_t>(16, length);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

LineFrame LineFrame::of(const LineFormat& format, std::string_view tag, const std::string& name,
                        const std::string& shown) {
  if (format.form == LineFormat::Form::kRaw) return {};
  const std::string end(1, format.zero_terminated ? '\0' : '\n');
  if (format.form == LineFormat::Form::kDigestOnly) return {"", end};
  // As in coreutils, a line whose name is escaped starts with a backslash.
  const std::string start = shown != name ? "\\" : "";
  if (format.form == LineFormat::Form::kTagged) return {start + std::string(tag) + " (" + shown + ") = ", end};
  return {start, (format.marks_binary ? " *" : "  ") + shown + end};
}

ManifestFile::ManifestFile(const Output& output) : OutputFile(output.path, output.overwrite) {
  for (const std::string& input : output.never_over) check_is_not(input);
}

void ManifestFile::check_is_no_data_in(const std::vector<std::string>& folders, LineFormat::Form form,
                                       uint64_t length) const {
  if (!replaces() || looks_like_a_manifest(path(), form, length)) return;
  const std::string real = std::filesystem::canonical(path());
  for (const std::string& folder : folders) {
    std::error_code unseen;
    if (std::filesystem::is_directory(folder, unseen) && real.starts_with(with_slash(real_path(folder))))
      throw Error(ErrorKind::kIo, path() + ": it is also an input, so it is never written over");
  }
}

void ManifestFile::append(std::string_view text) {
  if (unwritten_.append(text).size() >= size_t{64} << 10) flush();
}

void ManifestFile::flush() {
  with_error_prefix(path(), [&] { write_all(work().descriptor(), bytes_of(unwritten_)); });
  unwritten_.clear();
}

}  // namespace hopsum
