// The checks on groups, which a client needs without Thrust.
#include <algorithm>

#include "dedup/grouping/grouping.h"

namespace hopsum {
namespace {

DeviceFault unconfirmed() { return DeviceFault("it returned groups that the CPU does not confirm"); }

void check_group_bounds(const Groups& groups, size_t count) {
  uint32_t begin = 0;
  for (const uint32_t end : groups.ends) {
    if (end < uint64_t{begin} + 2) throw unconfirmed();
    begin = end;
  }
  if (begin != groups.members.size() || std::ranges::any_of(groups.members, [&](uint32_t at) { return at >= count; }))
    throw unconfirmed();
}

}  // namespace

void check_digests_to_group(ByteView digests, size_t digest_size) {
  if (digest_size < kMinGroupedDigestSize || digest_size > kMaxGroupedDigestSize || digests.size() % digest_size != 0) {
    throw Error(ErrorKind::kInvalidArgument, "digests to group are whole, and 16 to 64 bytes each");
  }
  if (digests.size() / digest_size > kMaxGroupedDigests)
    throw Error(ErrorKind::kLimit, "at most 2^31 - 1 digests can be grouped at once");
}

void confirm_groups(const Groups& groups, ByteView digests, size_t digest_size) {
  check_group_bounds(groups, digests.size() / digest_size);
  const auto digest = [&](size_t index) { return chars_of(digests.subspan(index * digest_size, digest_size)); };
  for (size_t group = 0; group < groups.size(); ++group) {
    const std::span<const uint32_t> members = groups[group];
    for (size_t index = 1; index < members.size(); ++index) {
      if (members[index] <= members[index - 1] || digest(members[index]) != digest(members[0])) throw unconfirmed();
    }
  }
}

}  // namespace hopsum
