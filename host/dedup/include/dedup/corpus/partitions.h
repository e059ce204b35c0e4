#pragma once

#include "dedup/corpus/spool.h"
#include "dedup/grouping/grouping.h"

namespace hopsum::dedup {

// Groups more digests than memory holds. Equal ones share their first byte, so each such partition is grouped alone.
class Partitions {
 public:
  struct [[gnu::packed]] Member {
    uint64_t place;
    uint32_t size;
  };

  // Gives a group's members in the order in which they were added, in one part or more. It may be called again.
  using Members = std::function<void(const std::function<void(std::span<const Member>)>&)>;

  struct Visitor {
    std::function<Groups(ByteView digests)> group;
    std::function<bool(uint64_t place)> is_left_out;  // may be null
    std::function<void(ByteView digest, const Members&)> on_group;
    bool wants_singles = false;  // as groups of one
  };

  Partitions(size_t digest_size, const std::string& folder, uint64_t memory, size_t depth = 0);

  void add(ByteView digest, Member member) { add_to(partitions_[digest[depth_ % digest_size_]], digest, member); }

  // Once only, and in no particular order.
  void visit(const Visitor& visitor);

 private:
  struct Partition {
    std::vector<uint64_t> chunks;  // their offsets in the spool
    Bytes tail;
    uint64_t count = 0;
  };

  void add_to(Partition& partition, ByteView digest, Member member);
  void read(const Partition& partition, const Visitor& visitor, const auto& take) const;
  void group_together(std::span<const Partition> partitions, uint64_t count, const Visitor& visitor) const;
  void split(const Partition& partition, const Visitor& visitor) const;

  size_t digest_size_, entry_size_, chunk_size_, depth_;
  std::string folder_;
  uint64_t memory_;
  Spool spool_;
  std::array<Partition, 256> partitions_;
};

}  // namespace hopsum::dedup
