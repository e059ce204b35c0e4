#include "dedup/corpus/partitions.h"

#include <cstring>

namespace hopsum::dedup {
namespace {

// Smaller loads are quicker on the cores, but a job of this many digests is worth starting a GPU for.
constexpr uint64_t kSmallLoad = uint64_t{1} << 20, kLargeLoad = uint64_t{1} << 25;

}  // namespace

// Of the memory, half holds entries, a quarter is for grouping, and a sixteenth at each depth is for the tails.
Partitions::Partitions(size_t digest_size, const std::string& folder, uint64_t memory, size_t depth)
    : digest_size_(digest_size),
      entry_size_(digest_size + sizeof(Member)),
      chunk_size_(std::clamp<uint64_t>(memory / 16 / 256 / entry_size_, 16, 4096) * entry_size_),
      depth_(depth),
      folder_(folder),
      memory_(memory),
      spool_(folder, depth == 0 ? memory / 2 : 0) {}

void Partitions::add_to(Partition& partition, ByteView digest, Member member) {
  Bytes& tail = partition.tail;
  if (tail.size() == chunk_size_) {
    partition.chunks.push_back(spool_.size());
    spool_.append(tail);
    tail.clear();
  }
  if (tail.size() == tail.capacity()) tail.reserve(std::min(chunk_size_, 4 * tail.size() + entry_size_));
  const ByteView rest = bytes_of_items<Member>({&member, 1});
  tail.insert(tail.end(), digest.begin(), digest.end());
  tail.insert(tail.end(), rest.begin(), rest.end());
  ++partition.count;
}

void Partitions::read(const Partition& partition, const Visitor& visitor, const auto& take) const {
  const auto take_all = [&](ByteView entries) {
    for (; !entries.empty(); entries = entries.subspan(entry_size_)) {
      Member member{};
      std::memcpy(&member, &entries[digest_size_], sizeof member);
      if (!visitor.is_left_out || !visitor.is_left_out(member.place)) take(entries.first(digest_size_), member);
    }
  };
  Bytes chunk;
  for (const uint64_t offset : partition.chunks) {
    chunk.resize(chunk_size_);
    spool_.read(offset, chunk);
    take_all(chunk);
  }
  take_all(partition.tail);
}

void Partitions::visit(const Visitor& visitor) {
  const uint64_t capacity = std::clamp<uint64_t>(memory_ / 4 / (entry_size_ + kGroupingBytesPerDigest), 64, 1U << 30);
  uint64_t total = 0;
  for (const Partition& partition : partitions_) total += partition.count;
  const uint64_t load = std::min(capacity, total >= 2 * kLargeLoad ? 2 * kLargeLoad : kSmallLoad);
  for (auto first = partitions_.begin(), end = first; first != partitions_.end(); first = end) {
    uint64_t count = end++->count;
    while (end != partitions_.end() && count + end->count <= load) count += end++->count;
    count > capacity ? split(*first, visitor) : group_together({first, end}, count, visitor);
  }
}

void Partitions::group_together(std::span<const Partition> partitions, uint64_t count, const Visitor& visitor) const {
  Bytes digests;
  std::vector<Member> members, group;
  digests.reserve(count * digest_size_);
  members.reserve(count);
  for (const Partition& partition : partitions) {
    read(partition, visitor, [&](ByteView digest, Member member) {
      digests.insert(digests.end(), digest.begin(), digest.end());
      members.push_back(member);
    });
  }
  if (members.empty()) return;
  const Members give = [&](const auto& take) { take(group); };
  const auto report = [&](std::span<const uint32_t> indices) {
    group.clear();
    for (const uint32_t index : indices) group.push_back(members[index]);
    visitor.on_group(ByteView(digests).subspan(indices[0] * digest_size_, digest_size_), give);
  };
  const Groups groups = visitor.group(digests);
  for (size_t index = 0; index < groups.size(); ++index) report(groups[index]);
  if (!visitor.wants_singles) return;
  std::vector<bool> is_grouped(members.size());
  for (const uint32_t index : groups.members) is_grouped[index] = true;
  for (uint32_t index = 0; index < members.size(); ++index) {
    if (!is_grouped[index]) report({&index, 1});
  }
}

// Splits a partition that is too large by the digests' next byte. That would never shrink a partition that is mostly
// one digest, so all copies of one sampled digest are taken out first.
void Partitions::split(const Partition& partition, const Visitor& visitor) const {
  Bytes sample(digest_size_);
  if (partition.chunks.empty()) {
    std::copy_n(partition.tail.begin(), digest_size_, sample.begin());
  } else {
    spool_.read(partition.chunks[partition.chunks.size() / 2], sample);
  }
  Partitions parts(digest_size_, folder_, memory_, depth_ + 1);
  uint64_t sampled = 0;
  read(partition, visitor, [&](ByteView digest, Member member) {
    if (chars_of(digest) != chars_of(sample)) return parts.add(digest, member);
    ++sampled;
  });
  if (sampled >= (visitor.wants_singles ? 1 : 2)) {
    visitor.on_group(sample, [&](const auto& take) {
      read(partition, visitor, [&](ByteView digest, Member member) {
        if (chars_of(digest) == chars_of(sample)) take({&member, 1});
      });
    });
  }
  parts.visit(visitor);
}

}  // namespace hopsum::dedup
