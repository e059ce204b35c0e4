#pragma once

#include "dedup/corpus/spool.h"
#include "dedup/near/verifier.h"
#include "hopsum/dedup.h"

namespace hopsum::dedup {

// The groups of a kept row and its repeats, sorted in bounded memory.
class GroupList {
 public:
  // With no listed places, it keeps nothing.
  GroupList(const std::string& folder, uint64_t memory, uint64_t listed_places);

  // A group's repeats, in order, and then its end. The digest is empty unless they are exact.
  void add(const Match& repeat);
  void end_group(ByteView digest, std::optional<uint64_t> size = {});

  // With the largest waste first. The first member of each is the kept row, which has itself as `kept`.
  void drain(const std::function<void(const RepeatGroup&)>& on_group,
             const std::function<void(const Match& member, bool is_last)>& on_member);

 private:
  struct Head {
    uint64_t waste = 0, kept = 0, first_repeat = 0, repeats = 0, offset = 0;
    uint32_t size = 0, digest_size = 0;
    bool operator<(const Head& other) const {
      return std::tie(other.waste, kept, first_repeat) < std::tie(waste, other.kept, other.first_repeat);
    }
  };
  struct Listed {
    uint64_t place;
    double similarity;
  };

  uint64_t listed_places_;
  SpillSorter<Head> heads_;
  Spool bodies_;  // each group's listed repeats, and then its digest
  Head open_;
};

}  // namespace hopsum::dedup
