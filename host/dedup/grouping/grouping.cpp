#include "dedup/grouping/grouping.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <set>

namespace hopsum {
namespace {

constexpr size_t kHostPartSize = size_t{1} << 18;  // its keys stay in the cache

// From these counts, the cores would take longer than the copy to a GPU in service does, and than starting one.
constexpr size_t kMinCountForWarmGpu = size_t{1} << 20, kMinCountForColdGpu = size_t{1} << 25;

class Grouper {
 public:
  Grouper(ByteView digests, size_t digest_size, const std::atomic<bool>* cancelled)
      : digests_(digests), digest_size_(digest_size), count_(digests.size() / digest_size), cancelled_(cancelled) {}

  bool holds(const void* words) const { return words == digests_.data(); }
  size_t width() const { return (digest_size_ + 7) / 8; }

  // Equal digests fall in the same part, and each part is grouped alone.
  Groups run(size_t part_size, const GroupPart& group) const {
    const size_t parts = (count_ + part_size - 1) / part_size;
    if (parts == 1 && digest_size_ % 8 == 0 && reinterpret_cast<uintptr_t>(digests_.data()) % 8 == 0) {
      return by_first_member(group({reinterpret_cast<const uint64_t*>(digests_.data()), count_ * width()}, width()));
    }
    std::vector<std::vector<uint32_t>> indices(parts);
    for (std::vector<uint32_t>& part : indices) part.reserve(count_ / parts + count_ / parts / 32);
    for (size_t index = 0; index < count_; ++index)
      indices[(absl::HashOf(digest(index)) >> 32) * parts >> 32].push_back(index);

    Groups all;
    std::vector<uint64_t> words;
    for (const std::vector<uint32_t>& part : indices) {
      if (cancelled_ != nullptr && *cancelled_) throw Error(ErrorKind::kCancelled, "cancelled");
      if (part.size() < 2) continue;
      words.assign(part.size() * width(), 0);
      for (size_t place = 0; place < part.size(); ++place) {
        if (place + 16 < part.size()) __builtin_prefetch(digest(part[place + 16]).data());
        std::memcpy(&words[place * width()], digest(part[place]).data(), digest_size_);
      }
      const Groups found = group(words, width());
      for (const uint32_t end : found.ends) all.ends.push_back(all.members.size() + end);
      for (const uint32_t place : found.members) all.members.push_back(part[place]);
    }
    return by_first_member(std::move(all));
  }

 private:
  static Groups by_first_member(Groups groups) {
    std::vector<uint64_t> order(groups.size());
    for (size_t group = 0; group < groups.size(); ++group) order[group] = uint64_t{groups[group][0]} << 32 | group;
    if (std::ranges::is_sorted(order)) return groups;
    std::ranges::sort(order);
    Groups sorted;
    sorted.members.reserve(groups.members.size());
    for (const uint64_t entry : order) {
      std::ranges::copy(groups[static_cast<uint32_t>(entry)], std::back_inserter(sorted.members));
      sorted.ends.push_back(sorted.members.size());
    }
    return sorted;
  }

  std::string_view digest(size_t index) const { return chars_of(digests_.subspan(index * digest_size_, digest_size_)); }

  ByteView digests_;
  size_t digest_size_, count_;
  const std::atomic<bool>* cancelled_;
};

// What work on a GPU hands back. It shares this, and owns its input, since it may outlive the wait for it.
template <class Value>
class Handover {
 public:
  void put(Value value) {
    const std::lock_guard lock(mutex_);
    value_ = std::move(value);
  }
  Value take() {
    const std::lock_guard lock(mutex_);
    return std::move(value_);
  }

 private:
  std::mutex mutex_;
  Value value_;
};

struct ChosenGpu {
  int ordinal = 0;
  size_t free_bytes = 0;
};

// Each check is part of the work, so that a GPU that fails it is taken out of service.
ChosenGpu choose_gpu(Engine& engine, const GpuGrouping& gpu) {
  const auto chosen = std::make_shared<Handover<ChosenGpu>>();
  engine.run_on_gpu([gpu, chosen](int ordinal) {
    if (gpu.group(std::array<uint64_t, 10>{5, 1, 7, 2, 5, 3, 7, 2, 9, 9}, 2).members != std::vector<uint32_t>{1, 3})
      throw DeviceFault("it failed the known-answer test for grouping");
    chosen->put({ordinal, gpu.free_bytes()});
  });
  return chosen->take();
}

Groups group_on(Engine& engine, const ChosenGpu& chosen, const Grouper& grouper, const GroupingOptions& options) {
  // Half of what is free, since parts vary in size and others use the device too.
  const size_t part_size = chosen.free_bytes / 2 / (8 * grouper.width() + kGroupingBytesPerDigest);
  Groups all = grouper.run(std::max<size_t>(part_size, 1024), [&](std::span<const uint64_t> part, size_t width) {
    std::shared_ptr<const void> owner = grouper.holds(part.data()) ? options.owner : nullptr;
    if (!owner) {
      const auto copy = std::make_shared<const std::vector<uint64_t>>(part.begin(), part.end());
      part = *copy;
      owner = copy;
    }
    const auto found = std::make_shared<Handover<Groups>>();
    const auto work = [gpu = options.gpu, part, owner, width, found](int /*ordinal*/) {
      Groups groups = gpu.group(part, width);
      confirm_groups(groups, {reinterpret_cast<const uint8_t*>(part.data()), part.size_bytes()}, 8 * width);
      found->put(std::move(groups));
    };
    engine.run_on_gpu(work, chosen.ordinal);
    return found->take();
  });
  all.backend = "gpu" + std::to_string(chosen.ordinal);
  return all;
}

// Until one succeeds, none is left, or one that is still in service has failed twice.
Groups group_on_any_gpu(Engine& engine, const Grouper& grouper, const GroupingOptions& options) {
  if (!options.gpu.group) throw Error(ErrorKind::kUnavailable, "no usable GPU: this program was built without CUDA");
  for (std::set<int> failed;;) {
    const ChosenGpu chosen = choose_gpu(engine, options.gpu);
    try {
      return group_on(engine, chosen, grouper, options);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnavailable || !failed.insert(chosen.ordinal).second) throw;
    }
  }
}

}  // namespace

Groups group_digests(Engine& engine, ByteView digests, size_t digest_size, const GroupingOptions& options) {
  check_digests_to_group(digests, digest_size);
  const size_t count = digests.size() / digest_size;
  if (count < 2) return {{}, {}, "cpu"};

  const Backend backend = engine.options().backend;
  const size_t worth_a_gpu = engine.status().devices.size() > 1 ? kMinCountForWarmGpu : kMinCountForColdGpu;
  const Grouper grouper(digests, digest_size, options.cancelled);
  if (backend == Backend::kGpu || (backend == Backend::kAuto && count >= worth_a_gpu)) {
    try {
      return group_on_any_gpu(engine, grouper, options);
    } catch (const Error& error) {
      if (backend == Backend::kGpu || error.kind() == ErrorKind::kCancelled) throw;
    }
  }
  const unsigned threads = engine.options().threads;
  Groups groups = grouper.run(kHostPartSize, [&](auto words, size_t width) {
    engine.check_not_cancelled();
    return group_part_on_host(words, width, threads);
  });
  groups.backend = "cpu";
  return groups;
}

}  // namespace hopsum
