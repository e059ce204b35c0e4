#include "dedup/lines.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "dedup/json_record.h"
#include "dedup/text_format.h"
#include "support/line_reader.h"
#include "support/records.h"
#include "support/text.h"

namespace hopsum::dedup {
namespace {

constexpr size_t kRoundSize = size_t{8} << 20, kRoundLines = 65536, kLinesPerTask = 64;

LineReader open_lines(const ScannedFile& scanned) {
  std::shared_ptr<File> file = File::open(scanned.path, scanned.naming);
  if (file->version() != scanned.version) throw file_changed();
  Bytes start(std::min<uint64_t>(scanned.version.size, 16));
  if (file->size()) file->read(0, start);
  if (file->size()) require_plain_text(chars_of(start));
  return {std::move(file), '\n', RepeatedLines::kMaxLineSize};
}

// Rows may be arrays, but then there are several, and the first is whole on its line.
void refuse_lone_array(const ScannedFile& scanned) {
  const auto refusal = [] {
    return Error(ErrorKind::kInvalidArgument, "it is one JSON array, and not JSON Lines; convert it with: jq -c '.[]'");
  };
  Bytes start(std::min<uint64_t>(scanned.version.size, kPageSize));
  read_scanned(scanned, {{0, start}});
  if (!absl::StripLeadingAsciiWhitespace(without_byte_order_mark(chars_of(start))).starts_with('[')) return;
  LineReader reader = open_lines(scanned);
  for (int rows = 0; rows < 2;) {
    try {
      const std::optional<std::string_view> line = reader.next();
      if (!line) throw refusal();
      if (!absl::StripAsciiWhitespace(without_byte_order_mark(*line)).empty() && ++rows == 1) RecordKey::of(*line, "");
    } catch (const Error&) {
      throw refusal();
    }
  }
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
  if (!options.field.empty() && keyless_ > 0 && !has_met_field_)
    throw Error(ErrorKind::kInvalidArgument, "no record has the field " + options.field);
  groups_ = context.group(digests_, digest_size_);
}

void RepeatedLines::add_file(uint32_t file, const Context& context, const LineOptions& options) {
  LineReader reader = open_lines(scanned_.files[file]);
  if (are_records_) refuse_lone_array(scanned_.files[file]);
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
    std::vector<RecordKey::Kind> kinds(texts.size(), RecordKey::Kind::kValue);
    context.engine.runtime().workers.for_each(tasks, [&](size_t task) {
      for (size_t index = task * kLinesPerTask; index < std::min(texts.size(), (task + 1) * kLinesPerTask); ++index) {
        RecordKey key = with_error_prefix("line " + std::to_string(lines_[first + index].number),
                                          [&] { return RecordKey::of(texts[index], options.field); });
        kinds[index] = key.kind;
        texts[index] = std::move(key.canonical);
      }
    });
    std::vector<ByteView> messages;
    for (size_t index = 0; index < texts.size(); ++index) {
      has_met_field_ = has_met_field_ || kinds[index] != RecordKey::Kind::kMissing;
      if (kinds[index] != RecordKey::Kind::kValue) continue;
      lines_[first + messages.size()] = lines_[first + index];
      messages.push_back(bytes_of(texts[index]));
    }
    keyless_ += texts.size() - messages.size();
    lines_.resize(first + messages.size());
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
