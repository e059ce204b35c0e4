#include "manifest/writer.h"

namespace hopsum {

ManifestWriter::ManifestWriter(const std::optional<Output>& output, const LineFormat& format,
                               const HashFunction& function, Tally& tally)
    : format_(format), tag_(function.tag()), length_(function.parameters().length), tally_(tally) {
  if (output) file_.emplace(*output);
}

void ManifestWriter::check_is_not(const std::string& input) {
  if (file_) file_->check_is_not(input);
}

void ManifestWriter::check_is_no_data_in(const std::vector<std::string>& folders) const {
  if (file_) file_->check_is_no_data_in(folders, format_.form, length_);
}

void ManifestWriter::add(const std::string& name, const HashOutput& output) {
  const FileDigest digest{name, tag_, length_, output};
  if (!file_) return tally_.listener.on_digest(digest);
  format_line(format_, digest, [this](std::string_view text) { file_->append(text); });
}

void ManifestWriter::flush() { file_ ? file_->flush() : tally_.listener.on_waiting(); }

void ManifestWriter::commit() {
  flush();
  if (file_) file_->commit();
}

void ManifestWriter::commit_if_whole(std::string_view remedy) {
  if (tally_.totals.ok) return commit();
  if (file_) tally_.note(file_->path() + ": not written, since it would be incomplete", remedy);
}

}  // namespace hopsum
