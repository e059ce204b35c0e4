#include "dedup/lines.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "dedup/json_record.h"
#include "support/line_reader.h"
#include "support/records.h"
#include "support/text.h"

namespace hopsum::dedup {
namespace {

constexpr size_t kRoundSize = size_t{8} << 20, kRoundLines = 65536, kLinesPerTask = 64;

LineReader open_lines(const ScannedFile& scanned) {
  std::shared_ptr<File> file = File::open_regular(scanned.path);
  if (file->version() != scanned.version) throw file_changed();
  return {std::move(file), '\n', RepeatedLines::kMaxLineSize};
}

}  // namespace

RepeatedLines::RepeatedLines(const Scan& scanned, const Context& context, const LineOptions& options)
    : scanned_(scanned), digest_size_(context.parameters.length), are_records_(options.are_records) {
  for (uint32_t file = 0; file < scanned.files.size(); ++file) {
    const size_t before = lines_.size();
    try {
      add_file(file, context, options);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kUnavailable) throw;
      lines_.resize(before);
      digests_.resize(before * digest_size_);
      context.on_failure(scanned.files[file].path, error.what());
    }
  }
  groups_ = context.group(digests_, digest_size_);
}

void RepeatedLines::add_file(uint32_t file, const Context& context, const LineOptions& options) {
  LineReader reader = open_lines(scanned_.files[file]);
  for (bool more = true; more;) {
    const size_t first = lines_.size();
    std::vector<std::string> texts;
    for (size_t size = 0; size < kRoundSize && texts.size() < kRoundLines;) {
      std::optional<std::string_view> line = reader.next();
      more = line.has_value();
      if (!more) break;
      if (are_records_ && reader.line_number() == 1) line = without_byte_order_mark(*line);
      if (are_records_ && absl::StripAsciiWhitespace(*line).empty()) continue;
      lines_.push_back({reader.line_number(), file, static_cast<uint32_t>(line->size())});
      size += texts.emplace_back(*line).size();
    }
    const size_t tasks = are_records_ ? (texts.size() + kLinesPerTask - 1) / kLinesPerTask : 0;
    context.engine.runtime().workers.for_each(tasks, [&](size_t task) {
      for (size_t index = task * kLinesPerTask; index < std::min(texts.size(), (task + 1) * kLinesPerTask); ++index) {
        texts[index] = with_error_prefix("line " + std::to_string(lines_[first + index].number),
                                         [&] { return canonical_record(texts[index], options.field); });
      }
    });
    std::vector<ByteView> messages(texts.size());
    std::ranges::transform(texts, messages.begin(), bytes_of);
    const Result result = context.engine.hash_batch(messages, context.parameters);
    digests_.insert(digests_.end(), result.digest.begin(), result.digest.end());
  }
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
    LineReader reader = with_error_prefix(path, [&] { return open_lines(scanned_.files[file]); });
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
