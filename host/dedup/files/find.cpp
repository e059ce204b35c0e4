#include "dedup/files/find.h"

#include <algorithm>

#include "dedup/cutter.h"
#include "storage/progress_scope.h"
#include "storage/second_views.h"
#include "support/records.h"

namespace hopsum::dedup {
namespace {

// A smaller file is read whole in the time that a second open would take.
constexpr uint64_t kMinSampledSize = uint64_t{32} << 10;

struct Candidate {
  uint64_t size, sample;
  size_t file;
  auto operator<=>(const Candidate&) const = default;
};

void keep_those_with_a_match(std::vector<Candidate>& candidates, size_t keep_all_from) {
  std::ranges::sort(candidates);
  const auto match = [&](size_t a, size_t b) {
    return b < candidates.size() && candidates[a].size == candidates[b].size &&
           candidates[a].sample == candidates[b].sample;
  };
  std::vector<Candidate> kept;
  for (size_t index = 0; index < candidates.size(); ++index) {
    if (match(index, index - 1) || match(index, index + 1) || candidates[index].file >= keep_all_from)
      kept.push_back(candidates[index]);
  }
  // Back in the order of the walk, which is kindest to the disk.
  std::ranges::sort(kept, {}, &Candidate::file);
  candidates = std::move(kept);
}

class Sampler : public PieceSink {
 public:
  Sampler(const Scan& scanned, Context& context) : scanned_(scanned), context_(context) {}

  // Files that cannot be read are reported and left out.
  std::vector<Candidate> with_samples(const std::vector<Candidate>& candidates) {
    for (const Candidate& candidate : candidates)
      (candidate.size < kMinSampledSize ? kept_ : sampled_).push_back(candidate);
    std::vector<ScannedFile> files(sampled_.size());
    std::ranges::transform(sampled_, files.begin(), [&](const Candidate& each) { return scanned_.files[each.file]; });
    context_.cut(files, {{Cut::kEnds}}, *this);
    return std::move(kept_);
  }

 private:
  void on_pieces(size_t file, const Pieces& pieces) override {
    sampled_[file].sample = Unpacker{pieces.digests}.number<uint64_t>();
  }
  void on_end(size_t file, const std::optional<Error>& error) override {
    error ? context_.fail(scanned_.files[sampled_[file].file].path, *error) : kept_.push_back(sampled_[file]);
  }

  const Scan& scanned_;
  Context& context_;
  std::vector<Candidate> sampled_, kept_;
};

// The digests of some of the scanned files.
struct Digests {
  Bytes bytes;
  std::vector<const ScannedFile*> files;

  void add(const ScannedFile& file, ByteView digest) {
    bytes.insert(bytes.end(), digest.begin(), digest.end());
    files.push_back(&file);
  }
};

void hash_in_full(const std::vector<const ScannedFile*>& files, Context& context, Digests& digests) {
  uint64_t planned = 0;
  for (const ScannedFile* file : files) planned += file->version.size();
  const ProgressScope progress(context.session, planned);
  const auto function = std::make_shared<const HashFunction>(context.parameters);
  const std::unique_ptr<FileQueue> queue = context.storage.queue({});
  for (const ScannedFile* file : files) {
    queue->add({file->path, file->origin, function,
                [&, file](const std::string& path, FileOutcome& outcome) {
                  if (!outcome.error && !outcome.version.is_same_on_any_mount(file->version))
                    outcome.error = file_changed();
                  outcome.require_stated_size();
                  outcome.error ? context.fail(path, *outcome.error)
                                : digests.add(*file, outcome.output.first(context.parameters.length));
                },
                file->version});
  }
  queue->finish();
}

// Those of `recalled` that would be in a group, in the order of the walk.
std::vector<const ScannedFile*> worth_reading(Digests recalled, const Digests& read, Context& context) {
  recalled.bytes.insert(recalled.bytes.end(), read.bytes.begin(), read.bytes.end());
  std::vector<const ScannedFile*> files;
  for (const Groups groups = context.group(recalled.bytes); const uint32_t member : groups.members) {
    if (member < recalled.files.size()) files.push_back(recalled.files[member]);
  }
  std::ranges::sort(files);
  return files;
}

struct Member {
  const ScannedFile* file;
  DiskUse use;
};

// Of two names that may be one file, it keeps the one that is surely the file itself.
void leave_out_views(std::vector<Member>& members, Listener& listener) {
  std::ranges::stable_sort(members, {}, [](const Member& each) { return each.use.may_be_a_view; });
  if (!members.back().use.may_be_a_view) return;
  EqualFiles kept;
  std::erase_if(members, [&](const Member& member) {
    const ScannedFile& file = *member.file;
    const std::string* original = member.use.may_be_a_view ? kept.find_original(file.version) : nullptr;
    if (original == nullptr) {
      kept.add(file.path, file.version);
    } else {
      listener.on_note(file.path + ": left out, since it may be " + *original + " seen through another mount", {});
    }
    return original != nullptr;
  });
}

std::vector<DuplicateGroup> sets_of(const Digests& digests, Context& context) {
  const size_t length = context.parameters.length;
  const Groups groups = context.group(digests.bytes);
  std::vector<std::string> paths(groups.members.size());
  std::ranges::transform(groups.members, paths.begin(), [&](uint32_t member) { return digests.files[member]->path; });
  std::vector<DiskUse> uses = context.storage.disk_use(paths);
  for (size_t index = 0; index < uses.size(); ++index)
    uses[index].own_bytes = std::min(uses[index].own_bytes, digests.files[groups.members[index]]->version.size());
  std::vector<DuplicateGroup> sets;
  for (size_t group = 0, next = 0; group < groups.size(); ++group) {
    std::vector<Member> members;
    for (const uint32_t member : groups[group]) members.push_back({digests.files[member], uses[next++]});
    leave_out_views(members, context.listener);
    if (members.size() < 2) continue;
    std::ranges::sort(members, {}, [](const Member& each) -> const std::string& { return each.file->path; });
    DuplicateGroup& set =
        sets.emplace_back(DuplicateGroup{copy_of(ByteView(digests.bytes).subspan(groups[group][0] * length, length)),
                                         members[0].file->version.size(),
                                         {}});
    for (const Member& member : members) {
      set.paths.push_back(member.file->path);
      set.own_bytes.push_back(member.use.own_bytes);
    }
  }
  sort_by_waste(sets);
  return sets;
}

}  // namespace

void sort_by_waste(std::vector<DuplicateGroup>& sets) {
  std::ranges::sort(sets, [](const DuplicateGroup& a, const DuplicateGroup& b) {
    return a.waste() != b.waste() ? a.waste() > b.waste() : a.paths < b.paths;
  });
}

std::vector<DuplicateGroup> find_duplicate_files(const Scan& scanned, Context& context, const FindOptions& options) {
  std::vector<Candidate> candidates;
  for (size_t file = 0; file < scanned.files.size(); ++file) {
    const uint64_t size = scanned.files[file].version.size();
    if (size > 0 || options.with_empty_files) candidates.push_back({size, 0, file});
  }
  keep_those_with_a_match(candidates, options.hash_all_from);
  // With digests at hand, sampling would read files that need no reading.
  if (!options.recall) {
    candidates = Sampler(scanned, context).with_samples(candidates);
    keep_those_with_a_match(candidates, options.hash_all_from);
  }
  Digests recalled, read;
  std::vector<const ScannedFile*> unknown;
  for (const Candidate& candidate : candidates) {
    const ScannedFile& file = scanned.files[candidate.file];
    const std::optional<Bytes> said =
        options.recall && candidate.file < options.hash_all_from ? options.recall(file.version) : std::nullopt;
    said ? recalled.add(file, *said) : unknown.push_back(&file);
  }
  hash_in_full(unknown, context, read);
  if (!recalled.files.empty()) hash_in_full(worth_reading(std::move(recalled), read, context), context, read);
  for (size_t index = 0; index < read.files.size() && options.on_digest; ++index) {
    const size_t length = context.parameters.length;
    options.on_digest(*read.files[index], ByteView(read.bytes).subspan(index * length, length));
  }
  return sets_of(read, context);
}

}  // namespace hopsum::dedup
