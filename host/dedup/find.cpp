#include "dedup/find.h"

#include <absl/hash/hash.h>

#include <algorithm>

#include "dataset/file_queue.h"

namespace hopsum::dedup {
namespace {

constexpr size_t kSampleSize = 4096;
// A smaller file is read whole in the time that a second open would take.
constexpr uint64_t kMinSampledSize = uint64_t{32} << 10;

struct Candidate {
  uint64_t size, sample;
  size_t file;
  auto operator<=>(const Candidate&) const = default;
};

void keep_those_with_a_match(std::vector<Candidate>& candidates) {
  std::ranges::sort(candidates);
  const auto match = [&](size_t a, size_t b) {
    return b < candidates.size() && candidates[a].size == candidates[b].size &&
           candidates[a].sample == candidates[b].sample;
  };
  std::vector<Candidate> kept;
  for (size_t index = 0; index < candidates.size(); ++index) {
    if (match(index, index - 1) || match(index, index + 1)) kept.push_back(candidates[index]);
  }
  // Back in the order of the walk, which is kindest to the disk.
  std::ranges::sort(kept, {}, &Candidate::file);
  candidates = std::move(kept);
}

// Both ends, since many formats differ in a header or in a trailer.
void take_samples(std::vector<Candidate>& candidates, const Scan& scanned, const Context& context) {
  std::vector<std::string> errors(candidates.size());
  std::make_shared<IoTasks>(context.engine.runtime())->for_each(candidates.size(), [&](size_t index) -> uint64_t {
    Candidate& candidate = candidates[index];
    if (candidate.size < kMinSampledSize) return 0;
    std::array<uint8_t, 2 * kSampleSize> sample;
    try {
      read_scanned(scanned.files[candidate.file],
                   {{0, std::span(sample).first(kSampleSize)},
                    {candidate.size - kSampleSize, std::span(sample).last(kSampleSize)}});
      candidate.sample = absl::HashOf(chars_of(sample));
    } catch (const Error& error) {
      errors[index] = error.what();
    }
    return sample.size();
  });
  size_t kept = 0;
  for (size_t index = 0; index < candidates.size(); ++index) {
    if (errors[index].empty()) {
      candidates[kept++] = candidates[index];
    } else {
      context.on_failure(scanned.files[candidates[index].file].path, errors[index]);
    }
  }
  candidates.resize(kept);
}

}  // namespace

void sort_by_waste(std::vector<DuplicateSet>& sets) {
  std::ranges::sort(sets, [](const DuplicateSet& a, const DuplicateSet& b) {
    return a.waste() != b.waste() ? a.waste() > b.waste() : a.paths < b.paths;
  });
}

std::vector<DuplicateSet> find_duplicate_files(const Scan& scanned, const Context& context,
                                               const FindOptions& options) {
  std::vector<Candidate> candidates;
  for (size_t file = 0; file < scanned.files.size(); ++file) {
    const uint64_t size = scanned.files[file].version.size;
    if (size > 0 || options.with_empty_files) candidates.push_back({size, 0, file});
  }
  keep_those_with_a_match(candidates);
  // With digests at hand, sampling would read files that need no reading.
  if (!options.recall) {
    take_samples(candidates, scanned, context);
    keep_those_with_a_match(candidates);
  }
  uint64_t planned = 0;
  for (const Candidate& candidate : candidates) planned += candidate.size;
  if (options.on_planned) options.on_planned(planned);

  const size_t length = context.parameters.length;
  const auto function = std::make_shared<const HashFunction>(context.parameters);
  Bytes digests;
  std::vector<const ScannedFile*> hashed;
  const auto add = [&](const ScannedFile& file, const Bytes& digest) {
    digests.insert(digests.end(), digest.begin(), digest.end());
    hashed.push_back(&file);
  };
  FileQueue queue(context.engine, {});
  for (const Candidate& candidate : candidates) {
    const ScannedFile& file = scanned.files[candidate.file];
    if (const std::optional<Bytes> known = options.recall ? options.recall(file.version) : std::nullopt) {
      context.engine.runtime().progress += candidate.size;
      add(file, *known);
      continue;
    }
    queue.add({file.path, true, function, [&](const std::string& path, FileOutcome& outcome) {
                 if (!outcome.error && outcome.version != file.version) outcome.error = file_changed();
                 outcome.require_stated_size();
                 outcome.error ? context.on_failure(path, outcome.error->what())
                               : add(file, outcome.output.first(length));
               }});
  }
  queue.finish();

  const Groups groups = context.group(digests, length);
  std::vector<DuplicateSet> sets(groups.size());
  for (size_t group = 0; group < groups.size(); ++group) {
    const uint32_t first = groups[group][0];
    sets[group] = {copy_of(ByteView(digests).subspan(first * length, length)), hashed[first]->version.size, {}};
    for (const uint32_t member : groups[group]) sets[group].paths.push_back(hashed[member]->path);
    std::ranges::sort(sets[group].paths);
  }
  sort_by_waste(sets);
  return sets;
}

}  // namespace hopsum::dedup
