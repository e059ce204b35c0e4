#include "dedup/decide/group_list.h"

namespace hopsum::dedup {

GroupList::GroupList(const std::string& folder, uint64_t memory, uint64_t listed_places)
    : listed_places_(listed_places), heads_(folder, memory / 2), bodies_(folder, memory / 2) {}

void GroupList::add(const Match& repeat) {
  if (listed_places_ == 0) return;
  if (open_.repeats == 0) open_ = {0, repeat.kept, repeat.place, 0, bodies_.size(), static_cast<uint32_t>(repeat.size)};
  open_.waste += repeat.size + 1;
  const Listed listed{repeat.place, repeat.similarity};
  if (++open_.repeats < listed_places_) bodies_.append(bytes_of_items<Listed>({&listed, 1}));
}

void GroupList::end_group(ByteView digest, std::optional<uint64_t> size) {
  if (open_.repeats == 0) return;
  bodies_.append(digest);
  open_.digest_size = digest.size();
  open_.size = size.value_or(open_.size);
  heads_.add(std::exchange(open_, {}));
}

void GroupList::drain(const std::function<void(const RepeatGroup&)>& on_group,
                      const std::function<void(const Match&, bool)>& on_member) {
  heads_.drain([&](const Head& head) {
    uint64_t left = std::min(head.repeats, listed_places_ - 1);
    const uint64_t end = head.offset + left * sizeof(Listed);
    RepeatGroup group{Bytes(head.digest_size), head.size, head.repeats + 1, head.waste};
    bodies_.read(end, group.digest);
    on_group(group);
    on_member({head.kept, head.kept, 0, 1}, left == 0);
    for (SpoolCursor<Listed> next(bodies_, head.offset, end, kSliceSize); !next.has_ended(); next.advance())
      on_member({next.item().place, head.kept, 0, next.item().similarity}, --left == 0);
  });
}

}  // namespace hopsum::dedup
