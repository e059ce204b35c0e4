#include "manifest/writer.h"

namespace hopsum {

ManifestWriter::ManifestWriter(const std::optional<Output>& output, const LineFormat& format,
                               const HashFunction& function, Tally& tally, const std::vector<Algorithm>& order)
    : format_(format), tag_(function.tag()), length_(function.parameters().length), tally_(tally) {
  if (output) file_.emplace(*output);
  if (order.size() < 2) return;
  if (format_.form == LineFormat::Form::kPlain) format_.form = LineFormat::Form::kTagged;
  for (const Algorithm& algorithm : order) {
    for (const OutputPart& part : members_of(function.parameters().algorithm)) {
      if (part.algorithm == algorithm) parts_.push_back({part.algorithm, part.offset, algorithm.default_length});
    }
  }
}

void ManifestWriter::check_is_not(const std::string& input) {
  if (file_) file_->check_is_not(input);
}

void ManifestWriter::check_is_no_data_in(const std::vector<std::string>& folders) const {
  if (file_) file_->check_is_no_data_in(folders, format_.form, length_);
}

void ManifestWriter::add(const std::string& name, const HashOutput& output) {
  if (parts_.empty()) return add_line({name, tag_, length_, output});
  const Bytes all = output.first(length_);
  for (const auto& [algorithm, offset, length] : parts_)
    add_line({name, algorithm.tag, length,
              HashOutput::of(copy_of(ByteView(all).subspan(offset, length)), output.size, output.usage)});
}

void ManifestWriter::add_line(const FileDigest& digest) {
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
