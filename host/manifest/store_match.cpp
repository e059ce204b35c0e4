// Tells which files are the same as a store's objects, from the checksums that the store keeps.
#include <algorithm>
#include <list>
#include <map>
#include <numeric>

#include "checksum_batch.h"
#include "compared_files.h"
#include "store_queries.h"
#include "support/text.h"

namespace hopsum {
namespace {

// Groups are taken in turns of this many, which bounds the memory.
constexpr size_t kGroupsInTurn = 16384;

// Up to this size, hashing a file takes less time than asking a store about its object.
constexpr uint64_t kMaxSizeForListedTag = uint64_t{1} << 20;
constexpr size_t kSampledObjects = 64;

StoredObject describe_compared(const ComparedFolder& folder, const ComparedFile& file,
                               const StoreMatchOptions& options) {
  StoredObject object = describe_object(*folder.store, folder.path_of(file), file.size());
  std::erase_if(object.checksums,
                [&](const StoredChecksum& each) { return options.only && !each.function.is(*options.only); });
  return object;
}

// Files are paired as moved only by a hash, since among many files a CRC can be the same by chance.
bool can_pair(const ChecksumFunction& function, const FileGroup& group) {
  return function.crc == nullptr || group.has_one_name;
}

// Holds objects against local files, in rounds. A round computes one checksum for each object that is still in doubt.
class LocalMatch {
 public:
  LocalMatch(Session& session, const std::array<ComparedFolder, 2>& folders, std::span<const FileGroup> groups,
             const StoreMatchOptions& options)
      : session_(session),
        options_(options),
        local_side_(folders[0].store ? 1 : 0),
        local_(folders[local_side_]),
        remote_(folders[1 - local_side_]),
        trials_(groups.size()) {
    for (size_t index = 0; index < groups.size(); ++index) {
      for (ComparedFile* object : groups[index].sides[1 - local_side_])
        doubts_.push_back({object, &groups[index], &trials_[index]});
    }
  }

  void run() {
    take_listed_tags();
    while (!doubts_.empty()) {
      ask_for_all_parts();
      for_each_query(session_, doubts_.size(), [&](size_t index) { start_trial(doubts_[index]); });
      batch_.finish();
      for (Doubt& doubt : doubts_) doubt.is_over = doubt.is_over || conclude(doubt);
      std::erase_if(doubts_, [](const Doubt& doubt) { return doubt.is_over; });
    }
  }

 private:
  // One checksum of each of a group's local files.
  struct Trial {
    ChecksumRecipe recipe;
    std::vector<Bytes> values;  // empty for a file that failed
    std::map<Bytes, ComparedFile*> first_with = {};
  };

  // Most objects have parts of one size, so only the first is asked for. If that guess was wrong, nothing matches, and
  // the store is asked for all of them.
  enum class Parts { kUnknown, kGuessed, kWanted, kKnown };

  struct Doubt {
    ComparedFile* object;
    const FileGroup* group;
    std::list<Trial>* trials;
    std::optional<StoredObject> stored = {};
    bool is_from_listing = false;  // the one above has only the ETag
    size_t tried = 0;              // of its checksums
    Parts parts = Parts::kUnknown;
    std::vector<uint64_t> part_sizes = {};
    Trial* trial = nullptr;  // of this round
    bool is_over = false;

    const StoredChecksum& checksum() const { return stored->checksums[tried]; }
  };

  // A listed ETag that is the local file's MD5 proves the upload with no request. A listing does not show whether the
  // store has a better proof, so a sample of the objects is asked for that first.
  void take_listed_tags() {
    if (options_.only.value_or(kMd5) != kMd5) return;
    std::vector<Doubt*> small;
    for (Doubt& doubt : doubts_) {
      if (doubt.group->has_one_name && doubt.object->size() <= kMaxSizeForListedTag) small.push_back(&doubt);
    }
    if (small.size() <= kSampledObjects) return;
    std::atomic<bool> must_ask_all = false;
    for_each_query(session_, kSampledObjects, [&](size_t index) {
      Doubt& doubt = *small[index * (small.size() - 1) / (kSampledObjects - 1)];
      doubt.stored = describe_compared(remote_, *doubt.object, options_);
      const std::vector<StoredChecksum>& checksums = doubt.stored->checksums;
      if (checksums.empty() || !checksums[0].function.has_collisions()) must_ask_all = true;
    });
    if (must_ask_all) return;
    for (Doubt* doubt : small) {
      const Bytes md5 = from_hex(doubt->object->entity_tag).value_or(Bytes());
      doubt->is_from_listing = !doubt->stored && md5.size() == kMd5.default_length;
      if (doubt->is_from_listing) doubt->stored = {.checksums = {{{nullptr, kMd5}, md5}}};
    }
  }

  std::optional<uint64_t> ask_for_part(const Doubt& doubt, uint64_t number) const {
    try {
      const uint64_t size = remote_.store->part_size(remote_.path_of(*doubt.object), *doubt.stored, number);
      return size <= doubt.object->size() ? std::optional(size) : std::nullopt;
    } catch (const Error& error) {
      if (error.ends_the_job()) throw;
      return std::nullopt;
    }
  }

  void guess_parts(Doubt& doubt) const {
    const uint64_t count = doubt.checksum().parts, size = doubt.object->size();
    const std::optional<uint64_t> first = count == 1 ? size : ask_for_part(doubt, 1);
    doubt.is_over = !first;
    doubt.part_sizes.assign(count, first.value_or(0));
    const uint64_t before_last = doubt.part_sizes[0] * (count - 1);
    doubt.part_sizes.back() = size - before_last;
    doubt.parts = count <= 2 ? Parts::kKnown : before_last <= size ? Parts::kGuessed : Parts::kWanted;
  }

  void ask_for_all_parts() {
    std::vector<std::pair<Doubt*, size_t>> wanted;
    for (Doubt& doubt : doubts_) {
      for (size_t index = 1; doubt.parts == Parts::kWanted && index < doubt.part_sizes.size(); ++index)
        wanted.emplace_back(&doubt, index);
    }
    for_each_query(session_, wanted.size(), [&](size_t query) {
      const auto [doubt, index] = wanted[query];
      // A part that the store does not give makes the sum wrong.
      doubt->part_sizes[index] = ask_for_part(*doubt, index + 1).value_or(doubt->object->size() + 1);
    });
    for (Doubt& doubt : doubts_) {
      if (doubt.parts != Parts::kWanted) continue;
      doubt.parts = Parts::kKnown;
      doubt.is_over = std::reduce(doubt.part_sizes.begin(), doubt.part_sizes.end()) != doubt.object->size();
    }
  }

  // On any thread. The local files are read while the store is asked about the next objects.
  void start_trial(Doubt& doubt) {
    doubt.trial = nullptr;
    if (!doubt.stored) doubt.stored = describe_compared(remote_, *doubt.object, options_);
    doubt.is_over = doubt.is_over || doubt.tried == doubt.stored->checksums.size();
    if (doubt.is_over) return;
    ChecksumRecipe recipe{doubt.checksum().function};
    if (const uint64_t count = doubt.checksum().parts; count > 0) {
      if (doubt.part_sizes.size() != count) guess_parts(doubt);
      if (doubt.is_over || doubt.parts == Parts::kWanted) return;
      recipe.part_sizes = doubt.part_sizes;
    }
    const std::vector<ComparedFile*>& files = doubt.group->sides[local_side_];
    {
      const std::lock_guard lock(mutex_);
      const auto earlier = std::ranges::find(*doubt.trials, recipe, &Trial::recipe);
      if (earlier != doubt.trials->end()) {
        doubt.trial = &*earlier;
        return;
      }
      doubt.trial = &doubt.trials->emplace_back(Trial{recipe, std::vector<Bytes>(files.size())});
    }
    for (size_t index = 0; index < files.size(); ++index) {
      ComparedFile* file = files[index];
      batch_.add({local_.path_of(*file), file->origin, file->size(), recipe,
                  [this, file, value = &doubt.trial->values[index]](std::optional<Error> error, Bytes computed) {
                    *value = std::move(computed);
                    const std::lock_guard lock(mutex_);
                    if (error) file->error = std::move(error);
                  }});
    }
  }

  // Null if no local file has this value.
  ComparedFile* find_local(Trial& trial, const FileGroup& group, const Bytes& value) const {
    const std::vector<ComparedFile*>& files = group.sides[local_side_];
    for (size_t index = 0; index < trial.values.size(); ++index) {
      ComparedFile* file = files[index];
      if (file->error && file->error->ends_the_job()) throw Error(*file->error);
      if (file->error) continue;
      const auto [first, is_new] = trial.first_with.try_emplace(std::move(trial.values[index]), file);
      if (!is_new && can_pair(trial.recipe.function, group)) file->twin = first->second;
    }
    trial.values.clear();
    const auto found = trial.first_with.find(value);
    return found != trial.first_with.end() ? found->second : nullptr;
  }

  // Whether there is nothing more to try.
  bool conclude(Doubt& doubt) const {
    if (doubt.trial == nullptr) return false;
    const StoredChecksum& checksum = doubt.checksum();
    ComparedFile& object = *doubt.object;
    ComparedFile* equal = find_local(*doubt.trial, *doubt.group, checksum.value);
    if (equal == nullptr && std::exchange(doubt.is_from_listing, false)) {
      doubt.stored.reset();
      return false;
    }
    if (equal == nullptr && checksum.parts > 0 && doubt.parts == Parts::kGuessed) {
      doubt.parts = Parts::kWanted;
      return false;
    }
    if (equal != nullptr && !can_pair(checksum.function, *doubt.group)) {
      ++doubt.tried;
      return false;
    }
    object.twin = equal;
    object.has_no_equal = equal == nullptr && checksum.is_certain;
    object.is_judged_by_store = true;
    object.is_weakly_proved = checksum.function.has_collisions();
    return true;
  }

  Session& session_;
  const StoreMatchOptions& options_;
  const size_t local_side_;
  const ComparedFolder &local_, &remote_;
  std::vector<Doubt> doubts_;
  std::mutex mutex_;                      // guards the files' errors, and the one below
  std::vector<std::list<Trial>> trials_;  // for each group
  ChecksumBatch batch_{session_.storage(), options_.caching};
};

using DescribedObjects = std::vector<std::pair<ComparedFile*, StoredObject>>;

// By the first kind of checksum that all of them have.
void match_objects(const FileGroup& group, const DescribedObjects& objects) {
  for (const StoredChecksum& kind : objects[0].second.checksums) {
    std::vector<const StoredChecksum*> checksums(objects.size());
    std::ranges::transform(objects, checksums.begin(),
                           [&](const auto& each) { return find_checksum(each.second, kind.function, kind.parts); });
    if (!can_pair(kind.function, group) || std::ranges::count(checksums, nullptr) > 0) continue;
    // The same content has other checksums by parts if it was cut otherwise.
    const bool is_certain = kind.parts == 0 && std::ranges::all_of(checksums, &StoredChecksum::is_certain);
    std::map<Bytes, ComparedFile*> first_with;
    for (size_t index = 0; index < objects.size(); ++index) {
      ComparedFile* object = objects[index].first;
      const auto [first, is_new] = first_with.try_emplace(checksums[index]->value, object);
      object->twin = is_new ? nullptr : first->second;
      object->has_no_equal = is_certain && is_new;
      object->is_judged_by_store = true;
      object->is_weakly_proved = kind.function.has_collisions();
      if (!is_new) first->second->has_no_equal = false;
    }
    return;
  }
}

void match_two_stores(Session& session, const std::array<ComparedFolder, 2>& folders, std::span<const FileGroup> groups,
                      const StoreMatchOptions& options) {
  std::vector<DescribedObjects> described(groups.size());
  std::vector<std::pair<const ComparedFolder*, DescribedObjects::value_type*>> queries;
  for (size_t index = 0; index < groups.size(); ++index) {
    const auto& sides = groups[index].sides;
    described[index].reserve(sides[0].size() + sides[1].size());
    for (const size_t side : {0, 1}) {
      for (ComparedFile* object : sides[side])
        queries.emplace_back(&folders[side], &described[index].emplace_back(object, StoredObject()));
    }
  }
  for_each_query(session, queries.size(), [&](size_t index) {
    const auto [folder, object] = queries[index];
    object->second = describe_compared(*folder, *object->first, options);
  });
  for (size_t index = 0; index < groups.size(); ++index) match_objects(groups[index], described[index]);
}

}  // namespace

void match_by_stored_checksums(Session& session, const std::array<ComparedFolder, 2>& folders,
                               std::span<const FileGroup> groups, const StoreMatchOptions& options) {
  for (size_t start = 0; start < groups.size(); start += kGroupsInTurn) {
    const std::span turn = groups.subspan(start, std::min(kGroupsInTurn, groups.size() - start));
    folders[0].store&& folders[1].store ? match_two_stores(session, folders, turn, options)
                                        : LocalMatch(session, folders, turn, options).run();
  }
}

}  // namespace hopsum
