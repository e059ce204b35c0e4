#include "dedup/files/find.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "dedup/cutter.h"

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
  Sampler(const Scan& scanned, const Context& context) : scanned_(scanned), context_(context) {}

  // Less those that cannot be read.
  std::vector<Candidate> with_samples(const std::vector<Candidate>& candidates) {
    for (const Candidate& candidate : candidates)
      (candidate.size < kMinSampledSize ? kept_ : sampled_).push_back(candidate);
    std::vector<ScannedFile> files(sampled_.size());
    std::ranges::transform(sampled_, files.begin(), [&](const Candidate& each) { return scanned_.files[each.file]; });
    context_.cutter.cut(files, {{Cut::kEnds}}, *this);
    return std::move(kept_);
  }

 private:
  void on_pieces(size_t file, const Pieces& pieces) override {
    sampled_[file].sample = Unpacker{pieces.digests}.number<uint64_t>();
  }
  void on_end(size_t file, const std::optional<Error>& error) override {
    error ? context_.on_failure(scanned_.files[sampled_[file].file].path, error->what())
          : kept_.push_back(sampled_[file]);
  }

  const Scan& scanned_;
  const Context& context_;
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

void hash_files(const std::vector<const ScannedFile*>& files, const Context& context, const FindOptions& options,
                Digests& digests) {
  uint64_t planned = 0;
  for (const ScannedFile* file : files) planned += file->version.size();
  if (options.on_planned) options.on_planned(planned);
  const auto function = std::make_shared<const HashFunction>(context.parameters);
  const std::unique_ptr<FileQueue> queue = context.storage.queue({});
  for (const ScannedFile* file : files) {
    queue->add({file->path, file->origin, function,
                [&, file](const std::string& path, FileOutcome& outcome) {
                  if (!outcome.error && !outcome.version.is_same_on_any_mount(file->version))
                    outcome.error = file_changed();
                  outcome.require_stated_size();
                  outcome.error ? context.on_failure(path, outcome.error->what())
                                : digests.add(*file, outcome.output.first(context.parameters.length));
                },
                file->version});
  }
  queue->finish();
}

// Those of `recalled` that would be in a group, in the order of the walk.
std::vector<const ScannedFile*> worth_reading(Digests recalled, const Digests& read, const Context& context) {
  recalled.bytes.insert(recalled.bytes.end(), read.bytes.begin(), read.bytes.end());
  std::vector<const ScannedFile*> files;
  for (const Groups groups = context.group(recalled.bytes, context.parameters.length);
       const uint32_t member : groups.members) {
    if (member < recalled.files.size()) files.push_back(recalled.files[member]);
  }
  std::ranges::sort(files);
  return files;
}

struct Member {
  const ScannedFile* file;
  DiskUse footprint;
};

// Mounts that pass times on may cut them to a coarser unit.
bool is_same_time(int64_t a, int64_t b) {
  return std::ranges::any_of(std::array{1, 100, 1000, 1'000'000, 1'000'000'000},
                             [&](int64_t unit) { return a == b / unit * unit || b == a / unit * unit; });
}

// Equal files on one device, by what another view of each would have in common with it. An overlay keeps the inode
// number of the file that holds the data, whatever else changes. Other mounts keep both times, and a copy has a change
// time of its own.
struct Likenesses {
  std::multimap<uint32_t, Member> by_inode;
  std::multimap<int64_t, Member> by_second;  // of the last change

  static int64_t second_of(const Version& version) { return version.stamp().changed_ns / 1'000'000'000; }

  void add(const Member& member) {
    by_inode.emplace(member.file->version.stamp().inode, member);
    by_second.emplace(second_of(member.file->version), member);
  }

  const Member* find(const Version& version) const {
    if (const auto same = by_inode.find(static_cast<uint32_t>(version.stamp().inode)); same != by_inode.end())
      return &same->second;
    for (auto [each, end] = by_second.equal_range(second_of(version)); each != end; ++each) {
      const Version::Stamp& other = each->second.file->version.stamp();
      if (is_same_time(version.stamp().modified_ns, other.modified_ns) &&
          is_same_time(version.stamp().changed_ns, other.changed_ns))
        return &each->second;
    }
    return nullptr;
  }
};

// Keeps the name that is surely the file itself.
void leave_out_views(std::vector<Member>& members, const FindOptions& options) {
  std::ranges::stable_sort(members, {}, [](const Member& each) { return each.footprint.may_be_a_view; });
  if (!members.back().footprint.may_be_a_view) return;
  std::map<uint64_t, Likenesses> kept;  // by device
  std::erase_if(members, [&](const Member& member) {
    const Version& version = member.file->version;
    for (const auto& [device, others] : kept) {
      const Member* other =
          member.footprint.may_be_a_view && device != version.stamp().device ? others.find(version) : nullptr;
      if (other == nullptr) continue;
      if (options.on_view) options.on_view(member.file->path, other->file->path);
      return true;
    }
    kept[version.stamp().device].add(member);
    return false;
  });
}

std::vector<DuplicateSet> sets_of(const Digests& digests, const Context& context, const FindOptions& options) {
  const size_t length = context.parameters.length;
  const Groups groups = context.group(digests.bytes, length);
  std::vector<std::string> paths(groups.members.size());
  std::ranges::transform(groups.members, paths.begin(), [&](uint32_t member) { return digests.files[member]->path; });
  const std::vector<DiskUse> footprints = context.storage.disk_use(paths);
  std::vector<DuplicateSet> sets;
  for (size_t group = 0, next = 0; group < groups.size(); ++group) {
    std::vector<Member> members;
    for (const uint32_t member : groups[group]) members.push_back({digests.files[member], footprints[next++]});
    leave_out_views(members, options);
    if (members.size() < 2) continue;
    std::ranges::sort(members, {}, [](const Member& each) -> const std::string& { return each.file->path; });
    DuplicateSet& set =
        sets.emplace_back(DuplicateSet{copy_of(ByteView(digests.bytes).subspan(groups[group][0] * length, length)),
                                       members[0].file->version.size(),
                                       {}});
    for (const Member& member : members) {
      set.paths.push_back(member.file->path);
      set.own_bytes.push_back(member.footprint.own_bytes);
    }
  }
  sort_by_waste(sets);
  return sets;
}

}  // namespace

uint64_t DuplicateSet::waste() const {
  return own_bytes.empty() ? size * (paths.size() - 1) : std::reduce(own_bytes.begin() + 1, own_bytes.end());
}

void sort_by_waste(std::vector<DuplicateSet>& sets) {
  std::ranges::sort(sets, [](const DuplicateSet& a, const DuplicateSet& b) {
    return a.waste() != b.waste() ? a.waste() > b.waste() : a.paths < b.paths;
  });
}

std::vector<DuplicateSet> find_duplicate_files(const Scan& scanned, const Context& context,
                                               const FindOptions& options) {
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
        options.recall && options.hash_all_from == SIZE_MAX ? options.recall(file.version) : std::nullopt;
    said ? recalled.add(file, *said) : unknown.push_back(&file);
  }
  hash_files(unknown, context, options, read);
  if (!recalled.files.empty()) hash_files(worth_reading(std::move(recalled), read, context), context, options, read);
  for (size_t index = 0; index < read.files.size() && options.on_digest; ++index) {
    const size_t length = context.parameters.length;
    options.on_digest(*read.files[index], ByteView(read.bytes).subspan(index * length, length));
  }
  return sets_of(read, context, options);
}

}  // namespace hopsum::dedup
