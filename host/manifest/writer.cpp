#include "manifest/writer.h"

#include <algorithm>
#include <filesystem>

#include "manifest/reader.h"
#include "support/records.h"

namespace hopsum {

ManifestWriter::ManifestWriter(const std::optional<Output>& output, const LineFormat& format,
                               const HashFunction& function, Tally& tally)
    : format_(format), tag_(function.tag()), length_(function.parameters().length), tally_(tally) {
  if (!output) return;
  file_.emplace(output->path, output->overwrite);
  for (const std::string& input : output->never_over) check_is_not(input);
}

void ManifestWriter::check_is_not(const std::string& input) {
  if (file_) file_->check_is_not(input);
}

void ManifestWriter::check_is_no_data_in(const std::vector<std::string>& folders) const {
  if (!file_ || !file_->replaces() || replaces_a_manifest()) return;
  const std::string real = std::filesystem::canonical(file_->path());
  for (const std::string& folder : folders) {
    std::error_code unseen;
    if (std::filesystem::is_directory(folder, unseen) && real.starts_with(with_slash(real_path(folder))))
      throw Error(ErrorKind::kIo, file_->path() + ": it is also an input, so it is never written over");
  }
}

// Whether hopsum could have written it. A dated note also starts with hex digits, but with few.
bool ManifestWriter::replaces_a_manifest() const {
  Bytes start(size_t{4} << 20);
  start.resize(File::open(file_->path())->read_next(start));
  std::string line(chars_of(start).substr(0, chars_of(start).find_first_of(std::string_view("\n\0", 2))));
  if (start.empty() || (line.starts_with("{\"name\":") && line.find("\"backends\":") != std::string::npos)) return true;
  if (format_.form == LineFormat::Form::kDigestOnly) line += "  -";
  try {
    const std::optional<ManifestLine> parsed = parse_manifest_line(line, false);
    return parsed && parsed->digest.size() >= std::min<uint64_t>(16, length_);
  } catch (const Error&) {
    return false;
  }
}

void ManifestWriter::add(const std::string& name, const HashOutput& output) {
  const FileDigest digest{name, tag_, length_, output};
  if (!file_) return tally_.listener.on_digest(digest);
  format_line(format_, digest, [this](std::string_view text) {
    if (unwritten_.append(text).size() >= size_t{64} << 10) flush();
  });
}

void ManifestWriter::flush() {
  if (!file_) return tally_.listener.on_waiting();
  with_error_prefix(file_->path(), [&] { write_all(file_->work().descriptor(), bytes_of(unwritten_)); });
  unwritten_.clear();
}

void ManifestWriter::commit() {
  flush();
  if (file_) file_->commit();
}

void ManifestWriter::commit_if_whole(std::string_view remedy) {
  if (tally_.totals.ok) return commit();
  if (file_) tally_.note(file_->path() + ": not written, since it would be incomplete", remedy);
}

}  // namespace hopsum
