#include "bare_repeats.h"

#include <numeric>

#include "dedup/corpus/corpus_scan.h"
#include "dedup/corpus/partitions.h"

namespace hopsum::python {
namespace {

constexpr size_t kRowDigestSize = 32, kLineBits = 40;  // a place is a file's index, and then a line

Groups group_by_sorting(ByteView digests) {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  const auto digest = [&](uint32_t index) { return chars_of(digests.subspan(index * kRowDigestSize, kRowDigestSize)); };
  Groups groups;
  groups.members.resize(digests.size() / kRowDigestSize);
  std::iota(groups.members.begin(), groups.members.end(), 0);
  std::ranges::stable_sort(groups.members, {}, digest);
  for (uint32_t end = 1; end <= groups.members.size(); ++end) {
    if (end == groups.members.size() || digest(groups.members[end]) != digest(groups.members[end - 1]))
      groups.ends.push_back(end);
  }
  return groups;
}

struct RowCollector : dedup::PieceSink {
  struct Counts {
    uint64_t keyed = 0, keyless = 0, fields_met = 0;
  };

  RowCollector(size_t files, const std::string& folder, uint64_t memory)
      : partitions(kRowDigestSize, folder, memory), counts(files) {}

  void on_pieces(size_t file, const dedup::Pieces& pieces) override {
    for (size_t row = 0; row < pieces.line_numbers.size(); ++row) {
      partitions.add(ByteView(pieces.digests).subspan(row * kRowDigestSize, kRowDigestSize),
                     {file << kLineBits | pieces.line_numbers[row], 0});
    }
    counts[file].keyed += pieces.line_numbers.size();
    counts[file].keyless += pieces.keyless_records;
    counts[file].fields_met |= pieces.fields_met;
  }
  void on_end(size_t /*file*/, const std::optional<Error>& /*error*/) override {}

  dedup::Partitions partitions;
  std::vector<Counts> counts;
};

// Gives the counts of all the inputs.
RowCollector::Counts check_counts(const dedup::Comparison& data, const std::vector<RowCollector::Counts>& counts,
                                  const std::vector<std::string>& fields, nb::list& notes) {
  RowCollector::Counts all;
  for (size_t file = 0; file < counts.size(); ++file) {
    const auto& [keyed, keyless, fields_met] = counts[file];
    const std::string& path = data.scanned.files[file].path;
    if (file >= data.first_input) {
      all = {all.keyed + keyed, all.keyless + keyless, all.fields_met | fields_met};
    } else if (keyed == 0) {
      throw Error(ErrorKind::kInvalidArgument, path + ": none of its rows has a key", remedy::kOtherFilter);
    } else if (keyless > 0) {
      notes.append(name_to_python(path + ": some of its rows cannot be compared against, since they have no key"));
    }
  }
  for (size_t field = 0; field < fields.size() && all.keyless > 0; ++field) {
    if ((all.fields_met >> field & 1) == 0) refuse("no record has the field " + fields[field]);
  }
  return all;
}

RepeatTotals find_exact_repeats(const dedup::Comparison& data, const dedup::CutOptions& options, PythonWorkers& workers,
                                nb::list& notes) {
  RowCollector rows(data.scanned.files.size(), workers.scratch(), options.memory / 2);
  workers.cut(data.scanned.files, options, rows);
  const RowCollector::Counts counts = check_counts(data, rows.counts, options.fields, notes);

  dedup::SpillSorter<uint64_t> drops(workers.scratch(), options.memory / 4);
  RepeatTotals totals{
      .lines = counts.keyed + counts.keyless, .keyless = counts.keyless, .skipped = data.scanned.skipped};
  const auto on_group = [&](ByteView /*digest*/, const dedup::Partitions::Members& members) {
    std::optional<uint64_t> kept;
    members([&](std::span<const dedup::Partitions::Member> part) {
      for (const dedup::Partitions::Member member : part) {
        if (kept && member.place >> kLineBits >= data.first_input) {
          drops.add(uint64_t{member.place});
          ++totals.repeats;
          totals.known += *kept >> kLineBits < data.first_input ? 1 : 0;
        }
        if (!kept) kept = uint64_t{member.place};
      }
    });
  };
  rows.partitions.visit({group_by_sorting, nullptr, on_group});
  drops.drain(
      [&](uint64_t place) { workers.drop((place >> kLineBits) - data.first_input, place % (1ULL << kLineBits)); });
  return totals;
}

}  // namespace

nb::dict drop_exact_repeats(const dedup::Comparison& data, const std::string& destination,
                            const dedup::CutOptions& options, PythonWorkers& workers, nb::list notes) {
  if (options.fields.size() > dedup::kMaxFields) refuse("there are at most 64 fields");
  workers.on_listed(data, false);
  std::vector<dedup::OutputFolder::Entry> entries;
  entries.reserve(data.inputs().size());
  for (const dedup::ScannedFile& file : data.inputs())
    entries.push_back({file.path, dedup::name_of_copy(file, data.scanned.paths)});
  dedup::OutputFolder output(destination, std::move(entries));
  workers.take_on(output);

  const RepeatTotals totals = find_exact_repeats(data, options, workers, notes);
  workers.write(output);
  dedup::commit_together(&output, {});
  return totals_to_python(totals);
}

}  // namespace hopsum::python
