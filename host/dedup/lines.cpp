#include "dedup/lines.h"

#include "support/line_reader.h"
#include "support/records.h"
#include "support/text.h"

namespace hopsum::dedup {

RepeatedLines::RepeatedLines(const Scan& scanned, const Context& context, const LineOptions& options)
    : scanned_(scanned), context_(context), digest_size_(context.parameters.length), are_records_(options.are_records) {
  context.cutter.cut(
      scanned.files,
      {.cuts = {are_records_ ? Cut::kRecords : Cut::kLines}, .parameters = context.parameters, .field = options.field},
      *this);
  if (keyless_ > 0 && !has_met_field_)
    throw Error(ErrorKind::kInvalidArgument, "no record has the field " + options.field);
  groups_ = context.group(digests_, digest_size_);
}

void RepeatedLines::on_pieces(size_t file, const Pieces& pieces) {
  for (size_t index = 0; index < pieces.lengths.size(); ++index)
    lines_.push_back(
        {pieces.line_numbers.at(index), static_cast<uint32_t>(file), static_cast<uint32_t>(pieces.lengths[index])});
  digests_.insert(digests_.end(), pieces.digests.begin(), pieces.digests.end());
  keyless_ += pieces.null_records + pieces.missing_records;
  has_met_field_ = has_met_field_ || pieces.null_records > 0 || !pieces.lengths.empty();
}

void RepeatedLines::on_end(size_t file, const std::optional<Error>& error) {
  if (!error) return;
  while (!lines_.empty() && lines_.back().file == file) lines_.pop_back();
  digests_.resize(lines_.size() * digest_size_);
  context_.on_failure(scanned_.files[file].path, error->what());
}

void RepeatedLines::write_without_repeats(int descriptor) const {
  std::vector<bool> is_repeat(lines_.size());
  for (size_t group = 0; group < groups_.size(); ++group) {
    for (const uint32_t line : groups_[group].subspan(1)) is_repeat[line] = true;
  }
  std::string unwritten;
  size_t next = 0;
  for (uint32_t file = 0; file < scanned_.files.size(); ++file) {
    const std::string& path = scanned_.files[file].path;
    LineReader reader(
        with_error_prefix(path, [&] { return open_scanned(scanned_.files[file], FileSystem::of_this_process()); }),
        '\n', CutOptions().max_line_size);
    while (const std::optional<std::string_view> line = with_error_prefix(path, [&] { return reader.next(); })) {
      const bool counted =
          next < lines_.size() && lines_[next].file == file && lines_[next].number == reader.line_number();
      if (counted && is_repeat[next++]) continue;
      unwritten.append(are_records_ && reader.line_number() == 1 ? without_byte_order_mark(*line) : *line)
          .push_back('\n');
      if (unwritten.size() >= kSliceSize) write_all(descriptor, bytes_of(std::exchange(unwritten, {})));
    }
  }
  write_all(descriptor, bytes_of(unwritten));
}

}  // namespace hopsum::dedup
