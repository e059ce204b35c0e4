#include "dedup/corpus/lines.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "dedup/corpus/corpus_scan.h"
#include "dedup/corpus/csv_check.h"

namespace hopsum::dedup {
namespace {

void note_json_lines(std::span<const ScannedFile> files, Listener& listener) {
  const auto first = std::ranges::find_if(files, [](const ScannedFile& file) {
    return (file.path + ".").find(".jsonl.", file.path.rfind('/') + 1) != std::string::npos;
  });
  if (first == files.end()) return;
  listener.on_note(first->path +
                       ": it is read as plain lines, so its keys and escapes count as words and can hide a match; name "
                       "the field that has the text",
                   {});
}

}  // namespace

RepeatedLines::RepeatedLines(const Comparison& data, Context& context, const LineOptions& options)
    : data_(data),
      context_(context),
      options_(options),
      decider_(context, {rules_, options.temporary_folder, options.cut.memory, options.lists_drops(),
                         request_.listed_places, request_.output.has_value(), options.saved}) {
  add_digest_sets();
  for (size_t file = 0; file < data.scanned.files.size(); ++file) {
    if (file >= data.first_input || against_fields_.empty()) {
      parts_.push_back({file});
    } else {
      for (const std::string& field : against_fields_) parts_.push_back({file, &field});
    }
  }
  if (rules_.reads_text() && !request_.records) {
    if (against_fields_.empty())
      note_json_lines(std::span(data.scanned.files).first(data.first_input), context.listener);
    note_json_lines(data.inputs(), context.listener);
  }
  std::vector<size_t> parts(parts_.size());
  std::iota(parts.begin(), parts.end(), 0);
  read(std::span(parts).first(parts.size() - data.inputs().size()));
  for (size_t index = 0; index < against_fields_.size() && context.is_ok() && !request_.allows_absent_fields; ++index) {
    if ((against_fields_met_ >> index & 1) == 0)
      refuse("no record of the other data has a value to be compared by in the field " + against_fields_[index]);
  }
  read(std::span(parts).last(data.inputs().size()));
  totals_ = {.lines = of_inputs_.lines,
             .keyless = of_inputs_.keyless,
             .bad_rows = of_inputs_.bad_rows,
             .absent_fields = absent_fields(of_inputs_)};
  check_inputs();

  decider_.propose();
  if (rules_.near) {
    std::erase_if(parts, [&](size_t part) {
      if (decider_.wants_rows_of(shard_of(part))) return false;
      context.session.count_done(data.scanned.files[parts_[part].file].version.size());
      return true;
    });
    reads_texts_ = true;
    read(parts);
  }
  const Decisions decisions = decider_.decide();
  totals_.repeats = decisions.repeats;
  totals_.repeat_bytes = decisions.repeat_bytes;
  totals_.known = decisions.known;
  totals_.near = decisions.near;
  totals_.overlapping = decisions.overlapping;
  totals_.crowded = decisions.crowded;
  totals_.textless = decisions.textless;
  for (const Decisions::TestFile& file : decisions.test_files)
    totals_.test_files.push_back({locate(RowId{file.shard, 0}).path, file.records, file.found, file.too_short});
}

void RepeatedLines::add_digest_sets() {
  for (const std::string& path : options_.digest_sets) {
    if (rules_.reads_text())
      refuse(path + ": saved digests have no words, so they show only exact repeats; give the data itself");
    decider_.begin_shard({.is_other_data = true});
    bool is_empty = true;
    read_digest_set(path, options_.digest_kind(), [&](ByteView digest) {
      context_.session.check_not_cancelled();
      decider_.add({std::array{uint64_t{0}}, {}, digest});
      is_empty = false;
    });
    if (is_empty && !request_.allows_absent_fields)
      refuse(path + ": the set of digests is empty, so nothing can be compared against it");
    decider_.end_shard();
  }
}

// Neighbours that are cut alike go to the cutter together, so that it can read them side by side.
void RepeatedLines::read(std::span<const size_t> parts) {
  const auto kind_of = [&](size_t part) {
    return std::pair(parts_[part].file < data_.first_input, parts_[part].field);
  };
  for (; !parts.empty(); parts = parts.subspan(reading_.size())) {
    reading_ = {parts.begin(),
                std::ranges::find_if(parts, [&](size_t part) { return kind_of(part) != kind_of(parts[0]); })};
    std::vector<ScannedFile> files(reading_.size());
    std::ranges::transform(reading_, files.begin(),
                           [&](size_t part) { return data_.scanned.files[parts_[part].file]; });
    const CutOptions options = cut_options_for(parts_[parts[0]]);
    options_.cutter != nullptr ? options_.cutter->cut(files, options, *this) : context_.cut(files, options, *this);
  }
}

CutOptions RepeatedLines::cut_options_for(const Part& part) {
  CutOptions options = options_.cut;
  if (part.field != nullptr) {
    options.cuts = {Cut::kRecords};
    options.fields = {*part.field};
  }
  if (reads_texts_) {
    options.wanted_lines = [this](size_t index, uint64_t begin, uint64_t end) {
      return decider_.wanted_rows(shard_of(reading_[index]), begin, end);
    };
  } else if (part.file < data_.first_input) {
    if (rules_.reads_text()) options.sketching = {.rules = rules_, .needs_digests = false};
  } else if (rules_.needs_sketches()) {
    options.sketching = {rules_, decider_.tests(), request_.keep_highest ? request_.keep_highest : request_.keep_lowest,
                         !rules_.near || options_.saved != nullptr};
  }
  return options;
}

void RepeatedLines::begin(size_t part) {
  if (std::exchange(begun_, part + 1) > part) return;
  const ScannedFile& scanned = data_.scanned.files[parts_[part].file];
  const bool is_input = parts_[part].file >= data_.first_input;
  // By the name of its copy too, since the target of a link may have no suffix.
  const bool has_header = is_input && !request_.records && !scanned.open_stream &&
                          (has_csv_suffix(scanned.path) || has_csv_suffix(name_of_copy(scanned, data_.scanned.paths)));
  decider_.begin_shard({!is_input, part > 0 && parts_[part - 1].file == parts_[part].file, has_header});
}

void RepeatedLines::on_pieces(size_t index, const Pieces& pieces) {
  const size_t part = reading_[index];
  if (pieces.line_numbers.size() != pieces.lengths.size()) refuse("each line needs its number");
  if (reads_texts_) {
    for (size_t line = 0, start = 0; line < pieces.lengths.size(); start += pieces.lengths[line++]) {
      decider_.add_text({shard_of(part), pieces.line_numbers[line]},
                        std::string_view(pieces.texts).substr(start, pieces.lengths[line]));
    }
    return;
  }
  begin(part);
  decider_.add({pieces.line_numbers, pieces.lengths, pieces.digests, pieces.sketches});
  if (request_.bad_rows == BadRows::kDrop && parts_[part].file >= data_.first_input) {
    for (const uint64_t line : pieces.bad_rows) decider_.drop_bad_row(line);
  }
  of_part_.lines += pieces.lengths.size() + pieces.keyless_records;
  of_part_.keyless += pieces.keyless_records;
  of_part_.bad_rows += pieces.bad_rows.size();
  of_part_.fields_met |= pieces.fields_met;
}

void RepeatedLines::on_end(size_t index, const std::optional<Error>& error) {
  const Part& part = parts_[reading_[index]];
  const ScannedFile& scanned = data_.scanned.files[part.file];
  if (error && std::exchange(last_failed_, part.file) != part.file) context_.fail(scanned.path, *error);
  if (reads_texts_) return;
  begin(reading_[index]);
  Counts found = std::exchange(of_part_, {});
  found.textless = decider_.end_shard(error.has_value());
  if (last_failed_ == part.file) return of_fields_.clear();
  part.file < data_.first_input ? end_other_data(part, found) : end_input(scanned, found);
}

// Test files name their fields differently, so each needs only one of them.
void RepeatedLines::end_other_data(const Part& part, const Counts& found) {
  const std::string& path = data_.scanned.files[part.file].path;
  if (part.field == nullptr) return check_comparable(path, nullptr, found, remedy::kOtherFilter);
  of_fields_.push_back(found);
  if (of_fields_.size() < against_fields_.size()) return;
  const std::vector<Counts> counts = std::exchange(of_fields_, {});
  if (std::ranges::none_of(counts, &Counts::comparable))
    return check_comparable(path, against_fields_.data(), counts[0], remedy::kOtherFilter);
  for (size_t index = 0; index < counts.size(); ++index) {
    if (counts[index].comparable() > 0) {
      against_fields_met_ |= uint64_t{1} << index;
      check_comparable(path, &against_fields_[index], counts[index], remedy::kOtherFilter);
    } else {
      context_.listener.on_note(
          fmt::format("{}: none of its records is compared by the field {}", path, against_fields_[index]), {});
    }
  }
}

void RepeatedLines::end_input(const ScannedFile& scanned, const Counts& found) {
  // Saved digests are the other data of a later run. An empty shard hides no row from it.
  if (options_.saved != nullptr && found.keyless == found.lines) {
    if (found.lines + found.bad_rows > 0) {
      check_comparable(scanned.path, nullptr, found, remedy::kFilter);
    } else {
      context_.listener.on_note(scanned.path + ": it is empty, so it adds nothing to the saved digests", {});
    }
  }
  if (found.bad_rows > found.lines) {
    context_.listener.on_note(fmt::format("{}: {} of its {} rows are not JSON, so it may be no shard", scanned.path,
                                          found.bad_rows, found.bad_rows + found.lines),
                              remedy::kFilter);
  }
  of_inputs_.lines += found.lines;
  of_inputs_.keyless += found.keyless;
  of_inputs_.textless += found.textless;
  of_inputs_.bad_rows += found.bad_rows;
  of_inputs_.fields_met |= found.fields_met;
}

std::vector<std::string> RepeatedLines::absent_fields(const Counts& counts) const {
  std::vector<std::string> absent;
  for (size_t index = 0; index < options_.cut.fields.size(); ++index) {
    if ((counts.fields_met >> index & 1) == 0) absent.push_back(options_.cut.fields[index]);
  }
  return absent;
}

void RepeatedLines::check_inputs() const {
  if (of_inputs_.textless > 0 && of_inputs_.comparable() == 0)
    refuse("no record can be compared by its words, since its fields hold other values than strings");
  if (request_.allows_absent_fields) return;
  if (totals_.lines == 0 && totals_.bad_rows > 0) refuse("no row is JSON");
  if (totals_.lines > 0 && !totals_.absent_fields.empty())
    refuse("no record has the field " + totals_.absent_fields[0]);
  if (rules_.keep != MatchRules::Keep::kFirst && totals_.lines > totals_.keyless && !decider_.has_scores())
    refuse("no record has a value in the field " + request_.keep_highest.value_or(request_.keep_lowest.value_or("")));
}

// The user takes the inputs to be clean of this file, so it must never be passed over in silence.
void RepeatedLines::check_comparable(const std::string& path, const std::string* field, const Counts& counts,
                                     std::string_view remedy) {
  const uint64_t rows = counts.lines + counts.bad_rows, left_out = rows - counts.comparable();
  if (left_out < rows || (request_.allows_absent_fields && counts.lines > 0)) {
    if (left_out == 0) return;
    return context_.listener.on_note(
        fmt::format("{}: {} of its {} rows cannot be compared against, since they have no {}{}", path, left_out, rows,
                    rules_.reads_text() ? "text" : "key", field != nullptr ? " in the field " + *field : ""),
        {});
  }
  const std::vector<std::string> absent = field == nullptr         ? absent_fields(counts)
                                          : counts.fields_met == 0 ? std::vector{*field}
                                                                   : std::vector<std::string>();
  const std::string why = rows == 0             ? "it is empty"
                          : counts.lines == 0   ? "none of its rows is JSON"
                          : counts.textless > 0 ? "its records hold other values than strings"
                          : absent.empty()      ? "none of its records has a value to be compared by"
                                                : "none of its records has the field " + absent[0];
  context_.fail(path, {ErrorKind::kInvalidArgument, why + ", so nothing can be compared against it", remedy});
}

RepeatedLines::Place RepeatedLines::locate(RowId row) const {
  if (row.shard < shard_of(0)) return {{options_.digest_sets[row.shard], 0}, SIZE_MAX};
  const Part& part = parts_[row.shard - shard_of(0)];
  return {{data_.scanned.files[part.file].path, row.row, part.field}, part.file};
}

RepeatedLines::Place RepeatedLines::locate(const DroppedRow& dropped) const {
  Place place = locate(dropped.row);
  place.similarity = dropped.similarity;
  place.is_overlap = dropped.is_overlap;
  return place;
}

void RepeatedLines::take_drops(const std::function<void(const Place&, const std::optional<Place>&)>& take) {
  decider_.take_drops([&](const DroppedRow& dropped) {
    take(locate(dropped), dropped.kept ? std::optional(locate(*dropped.kept)) : std::nullopt);
  });
}

void RepeatedLines::take_groups(DedupListener& listener) {
  decider_.take_groups(
      [&](const RepeatGroup& group) {
        listener.on_repeats(request_.lists_digests ? group : RepeatGroup{{}, group.size, group.count, group.waste});
      },
      [&](const DroppedRow& member, bool is_last) { listener.on_place(locate(member), is_last); });
}

}  // namespace hopsum::dedup
