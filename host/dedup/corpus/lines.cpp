#include "dedup/corpus/lines.h"

#include <fmt/format.h>

#include <algorithm>

#include "dedup/corpus/corpus_scan.h"
#include "dedup/corpus/csv_check.h"

namespace hopsum::dedup {
namespace {

constexpr uint64_t kNoPlace = UINT64_MAX;

// The rest is for the program itself, and for reading.
uint64_t memory_for_digests(const LineOptions& options) {
  return options.cut.memory * 3 / 4 - std::min<uint64_t>(options.cut.memory / 2, uint64_t{24} << 20);
}

}  // namespace

DigestKind LineOptions::digest_kind() const {
  return {cut.cuts[0] == Cut::kRecords ? DigestKind::Unit::kRecords : DigestKind::Unit::kLines, cut.parameters,
          cut.fields};
}

RepeatedLines::RepeatedLines(const Comparison& data, Context& context, const LineOptions& options)
    : data_(data),
      context_(context),
      options_(options),
      partitions_(std::in_place, options.cut.parameters.length, options.temporary_folder,
                  memory_for_digests(options) * 3 / 4),
      drops_(options.temporary_folder, memory_for_digests(options) / 8),
      groups_(options.temporary_folder, memory_for_digests(options) / 8),
      starts_{options.digest_sets.size()} {
  for (uint64_t set = 0; set < options.digest_sets.size(); ++set) {
    bool is_empty = true;
    read_digest_set(options.digest_sets[set], options.digest_kind(), [&](ByteView digest) {
      context.session.check_not_cancelled();
      partitions_->add(digest, {set, 0});
      is_empty = false;
    });
    if (is_empty && !request_.allows_absent_fields)
      refuse(options.digest_sets[set] + ": the set of digests is empty, so nothing can be compared against it");
  }
  context.cut(data.scanned.files, options.cut, *this);
  totals_ = {.lines = of_inputs_.lines,
             .keyless = of_inputs_.keyless,
             .bad_rows = of_inputs_.bad_rows,
             .absent_fields = absent_fields(of_inputs_)};
  check_inputs();
  Partitions::Visitor visitor{std::bind_front(&Context::group, &context), nullptr,
                              std::bind_front(&RepeatedLines::on_group, this), options.saved != nullptr};
  if (std::ranges::count(has_failed_, true) > 0)
    visitor.is_left_out = [&](uint64_t place) { return place >= starts_[0] && has_failed_[file_of(place)]; };
  partitions_->visit(visitor);
  partitions_.reset();
}

std::vector<std::string> RepeatedLines::absent_fields(const Counts& counts) const {
  std::vector<std::string> absent;
  for (size_t index = 0; index < options_.cut.fields.size(); ++index) {
    if ((counts.fields_met >> index & 1) == 0) absent.push_back(options_.cut.fields[index]);
  }
  return absent;
}

void RepeatedLines::check_inputs() const {
  if (request_.allows_absent_fields) return;
  if (totals_.lines == 0 && totals_.bad_rows > 0) refuse("no row is JSON");
  if (totals_.lines > 0 && !totals_.absent_fields.empty())
    refuse("no record has the field " + totals_.absent_fields[0]);
}

// The user takes the inputs to be clean of this file, so it must never be passed over in silence.
void RepeatedLines::check_comparable(const std::string& path, const Counts& counts, std::string_view remedy) {
  const uint64_t rows = counts.lines + counts.bad_rows, left_out = counts.keyless + counts.bad_rows;
  if (left_out < rows || (request_.allows_absent_fields && counts.lines > 0)) {
    if (left_out == 0) return;
    return context_.listener.on_note(
        fmt::format("{}: {} of its {} rows cannot be compared against, since they have no key", path, left_out, rows),
        {});
  }
  const std::vector<std::string> absent = absent_fields(counts);
  const std::string why = rows == 0           ? "it is empty"
                          : counts.lines == 0 ? "none of its rows is JSON"
                          : absent.empty()    ? "none of its records has a value to be compared by"
                                              : "none of its records has the field " + absent[0];
  context_.fail(path, {ErrorKind::kInvalidArgument, why + ", so nothing can be compared against it", remedy});
}

void RepeatedLines::on_pieces(size_t file, const Pieces& pieces) {
  const size_t digest_size = options_.cut.parameters.length;
  const auto place_of = [&](uint64_t line) {
    last_line_ = std::max(last_line_, line);
    return starts_.back() + line - 1;
  };
  for (size_t index = 0; index < pieces.lengths.size(); ++index) {
    partitions_->add(ByteView(pieces.digests).subspan(index * digest_size, digest_size),
                     {place_of(pieces.line_numbers.at(index)), static_cast<uint32_t>(pieces.lengths[index])});
  }
  if (request_.bad_rows == BadRows::kDrop && options_.lists_drops() && file >= data_.first_input) {
    for (const uint64_t line : pieces.bad_rows) drops_.add({place_of(line), kNoPlace});
  }
  of_file_.lines += pieces.lengths.size() + pieces.keyless_records;
  of_file_.keyless += pieces.keyless_records;
  of_file_.bad_rows += pieces.bad_rows.size();
  of_file_.fields_met |= pieces.fields_met;
}

void RepeatedLines::on_end(size_t file, const std::optional<Error>& error) {
  starts_.push_back(starts_.back() + std::exchange(last_line_, 0));
  has_failed_.push_back(error.has_value());
  const Counts found = std::exchange(of_file_, {});
  const ScannedFile& scanned = data_.scanned.files[file];
  if (error) return context_.fail(scanned.path, *error);
  if (file < data_.first_input) return check_comparable(scanned.path, found, remedy::kOtherFilter);
  // Saved digests are the other data of a later run. An empty shard hides no row from it.
  if (options_.saved != nullptr && found.keyless == found.lines) {
    if (found.lines + found.bad_rows > 0) {
      check_comparable(scanned.path, found, remedy::kFilter);
    } else {
      context_.listener.on_note(scanned.path + ": it is empty, so it adds nothing to the saved digests", {});
    }
  }
  // By the name of its copy, since the target of a link may have no suffix.
  if (!request_.records && found.lines > 0 && !scanned.open_stream &&
      (has_csv_suffix(scanned.path) || has_csv_suffix(name_of_copy(scanned, data_.scanned.paths))))
    headers_.push_back(starts_[file]);
  if (found.bad_rows > found.lines) {
    context_.listener.on_note(fmt::format("{}: {} of its {} rows are not JSON, so it may be no shard", scanned.path,
                                          found.bad_rows, found.bad_rows + found.lines),
                              remedy::kFilter);
  }
  of_inputs_.lines += found.lines;
  of_inputs_.keyless += found.keyless;
  of_inputs_.bad_rows += found.bad_rows;
  of_inputs_.fields_met |= found.fields_met;
}

void RepeatedLines::on_group(ByteView digest, const Partitions::Members& members) {
  const uint64_t first_input = starts_[data_.first_input];
  uint64_t kept = kNoPlace, repeats = 0, waste = 0;
  uint64_t copied = kNoPlace;    // the first among the inputs that stays
  std::optional<uint64_t> size;  // of the first among the inputs
  const auto is_header = [&](uint64_t place) { return std::ranges::binary_search(headers_, place); };
  // Each copy needs its header, whatever the other data holds. One joined output needs it once.
  const auto is_repeat = [&](uint64_t place) {
    return place >= first_input && place != copied && (request_.output || !is_header(place));
  };
  members([&](std::span<const Partitions::Member> part) {
    for (const Partitions::Member member : part) {
      if (kept == kNoPlace) kept = member.place;
      if (member.place < first_input) continue;
      if (!size) size = uint64_t{member.size};
      if (copied == kNoPlace && (member.place == kept || is_header(member.place))) copied = member.place;
      if (!is_repeat(member.place)) continue;
      const uint64_t original = is_header(member.place) ? copied : kept;
      if (original < first_input) ++totals_.known;
      ++repeats;
      waste += member.size + 1;
      if (options_.lists_drops()) drops_.add({member.place, original});
    }
  });
  if (size && options_.saved != nullptr) options_.saved->add(digest);
  totals_.repeats += repeats;
  totals_.repeat_bytes += waste;
  if (repeats == 0 || request_.listed_places == 0) return;

  GroupPart part{waste, kept, 0, {}};
  size_t words = 0;
  const auto put = [&](uint64_t word) {
    if (words == part.words.size()) {
      groups_.add(part);
      ++part.index;
      words = 0;
    }
    part.words[words++] = word;
  };
  put(repeats + 1);
  put(*size);
  for (Unpacker rest{digest}; request_.lists_digests && !rest.bytes.empty();) put(rest.number<uint64_t>());
  uint64_t listed = 0;
  members([&](std::span<const Partitions::Member> some) {
    for (const Partitions::Member member : some) {
      if (listed == request_.listed_places || (listed > 0 && !is_repeat(member.place))) continue;
      put(member.place);
      ++listed;
    }
  });
  groups_.add(part);
}

size_t RepeatedLines::file_of(uint64_t place) const {
  return std::ranges::upper_bound(starts_, place) - starts_.begin() - 1;
}

RepeatedLines::Place RepeatedLines::locate(uint64_t place) const {
  if (place < starts_[0]) return {{options_.digest_sets[place], 0}, SIZE_MAX};
  const size_t file = file_of(place);
  return {{data_.scanned.files[file].path, place - starts_[file] + 1}, file};
}

void RepeatedLines::take_drops(const std::function<void(const Place&, const std::optional<Place>&)>& take) {
  drops_.drain([&](const Drop& drop) {
    context_.session.check_not_cancelled();
    take(locate(drop.place), drop.kept == kNoPlace ? std::nullopt : std::optional(locate(drop.kept)));
  });
}

void RepeatedLines::take_groups(DedupListener& listener) {
  const uint64_t head_words = 2 + (request_.lists_digests ? options_.cut.parameters.length / 8 : 0);
  RepeatGroup group{};
  groups_.drain([&](const GroupPart& part) {
    context_.session.check_not_cancelled();
    if (part.index == 0) group = {{}, part.words[1], part.words[0], part.waste};
    const uint64_t end = head_words + std::min(group.count, request_.listed_places);
    for (uint64_t at = part.index * part.words.size(); const uint64_t& word : part.words) {
      if (at >= 2 && at < head_words)
        std::ranges::copy(bytes_of_items<uint64_t>({&word, 1}), back_inserter(group.digest));
      if (at == head_words) listener.on_repeats(group);
      if (at >= head_words && at < end) listener.on_place(locate(word), at + 1 == end);
      ++at;
    }
  });
}

}  // namespace hopsum::dedup
