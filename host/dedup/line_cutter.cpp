#include <absl/strings/ascii.h>

#include "dedup/cutter.h"
#include "dedup/json_record.h"
#include "dedup/text_format.h"
#include "support/line_reader.h"
#include "support/text.h"

namespace hopsum::dedup {
namespace {

constexpr size_t kRoundSize = size_t{8} << 20, kRoundLines = 65536, kLinesPerTask = 64;

LineReader open_lines(const ScannedFile& scanned, const CutOptions& options, const FileSystem& files) {
  std::shared_ptr<File> file = open_scanned(scanned, files);
  Bytes start(std::min<uint64_t>(file->size().value_or(0), kPageSize));
  file->read(0, start);
  require_plain_text(chars_of(start));
  return {std::move(file), '\n', options.max_line_size};
}

// Rows may be arrays, but then there are several, and the first is whole on its line.
void refuse_lone_array(const ScannedFile& scanned, const CutOptions& options, const FileSystem& files) {
  const auto refusal = [] {
    return Error(ErrorKind::kInvalidArgument, "it is one JSON array, and not JSON Lines; convert it with: jq -c '.[]'");
  };
  Bytes start(std::min<uint64_t>(scanned.version.size, kPageSize));
  read_scanned(scanned, {{0, start}}, files);
  if (!absl::StripLeadingAsciiWhitespace(without_byte_order_mark(chars_of(start))).starts_with('[')) return;
  LineReader reader = open_lines(scanned, options, files);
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

// Puts each record's key in its place, and takes out those that have none.
void take_keys(std::vector<std::string>& texts, Pieces& pieces, const std::string& field, Workers& workers) {
  std::vector<RecordKey::Kind> kinds(texts.size());
  std::vector<std::optional<Error>> errors((texts.size() + kLinesPerTask - 1) / kLinesPerTask);
  workers.for_each(errors.size(), [&](size_t task) {
    size_t index = task * kLinesPerTask;
    try {
      for (; index < std::min(texts.size(), (task + 1) * kLinesPerTask); ++index) {
        RecordKey key = RecordKey::of(texts[index], field);
        kinds[index] = key.kind;
        texts[index] = std::move(key.canonical);
      }
    } catch (const Error& error) {
      errors[task] = Error(error.kind(), "line " + std::to_string(pieces.line_numbers[index]) + ": " + error.what());
    }
  });
  // The first, whatever the threads.
  for (const std::optional<Error>& error : errors) {
    if (error) throw Error(*error);
  }
  size_t kept = 0;
  for (size_t index = 0; index < texts.size(); ++index) {
    if (kinds[index] != RecordKey::Kind::kValue) {
      ++(kinds[index] == RecordKey::Kind::kNull ? pieces.null_records : pieces.missing_records);
      continue;
    }
    texts[kept].swap(texts[index]);
    pieces.lengths[kept] = pieces.lengths[index];
    pieces.line_numbers[kept++] = pieces.line_numbers[index];
  }
  texts.resize(kept);
  pieces.lengths.resize(kept);
  pieces.line_numbers.resize(kept);
}

}  // namespace

void cut_lines(const ScannedFile& file, const CutOptions& options, const std::function<void(const Pieces&)>& take,
               Engine& engine, const FileSystem& file_system) {
  const bool are_records = options.cuts[0] == Cut::kRecords;
  LineReader reader = open_lines(file, options, file_system);
  if (are_records) refuse_lone_array(file, options, file_system);
  for (bool more = true; more;) {
    Pieces pieces{options.cuts[0]};
    std::vector<std::string> texts;
    for (size_t size = 0; size < kRoundSize && texts.size() < kRoundLines;) {
      std::optional<std::string_view> line = reader.next();
      more = line.has_value();
      if (!more) break;
      if (are_records && reader.line_number() == 1) line = without_byte_order_mark(*line);
      if (are_records && absl::StripAsciiWhitespace(*line).empty()) continue;
      pieces.line_numbers.push_back(reader.line_number());
      size += pieces.lengths.emplace_back(texts.emplace_back(*line).size());
    }
    if (are_records) take_keys(texts, pieces, options.field, engine.runtime().workers);
    std::vector<ByteView> messages(texts.size());
    std::ranges::transform(texts, messages.begin(), bytes_of);
    pieces.digests = engine.hash_batch(messages, options.parameters).digest;
    take(pieces);
  }
}

}  // namespace hopsum::dedup
