// Groups digests by sorting them. The same source runs on a GPU and on the host's cores: `Policy` picks the Thrust
// system.
#pragma once

#include <thrust/copy.h>
#include <thrust/count.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/scan.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/transform.h>

#include "core/round.h"
#include "dedup/grouping/grouping.h"

namespace hopsum::grouping {

struct WordOf {
  const uint64_t* words;
  size_t width, word;
  HOPSUM_INLINE uint64_t operator()(uint32_t index) const { return words[index * width + word]; }
};

// Of two places in the sorted order. The sorted first words settle most pairs without a trip to the digests.
struct SameDigest {
  const uint64_t *words, *first_words;
  const uint32_t* order;
  size_t width;

  HOPSUM_INLINE bool operator()(uint32_t a, uint32_t b) const {
    if (first_words[a] != first_words[b]) return false;
    for (size_t word = 1; word < width; ++word) {
      if (words[order[a] * width + word] != words[order[b] * width + word]) return false;
    }
    return true;
  }
};

struct TiedButDifferent {
  SameDigest same;
  HOPSUM_INLINE bool operator()(uint32_t place) const {
    return same.first_words[place - 1] == same.first_words[place] && !same(place - 1, place);
  }
};

struct HasTwin {
  SameDigest same;
  uint32_t count;
  HOPSUM_INLINE bool operator()(uint32_t place) const {
    return (place > 0 && same(place - 1, place)) || (place + 1 < count && same(place, place + 1));
  }
};

struct PlaceIfFirst {
  SameDigest same;
  HOPSUM_INLINE uint32_t operator()(uint32_t place) const { return place > 0 && same(place - 1, place) ? 0 : place; }
};

struct Later {
  HOPSUM_INLINE uint32_t operator()(uint32_t a, uint32_t b) const { return a > b ? a : b; }
};

struct IndexAt {
  const uint32_t* order;
  HOPSUM_INLINE uint32_t operator()(uint32_t place) const { return order[place]; }
};

struct EndsGroup {
  const uint32_t* leaders;
  uint32_t count;
  HOPSUM_INLINE bool operator()(uint32_t end) const { return end == count || leaders[end] != leaders[end - 1]; }
};

// `words` is in the system's memory. The groups come in the order of their first members.
template <template <class> class Vector, class Policy>
Groups group_with_thrust(const Policy& policy, const uint64_t* words, uint32_t count, size_t width) {
  using System = typename thrust::iterator_system<typename Vector<uint32_t>::iterator>::type;
  Vector<uint32_t> order(count);
  Vector<uint64_t> keys(count);
  const auto sort_by_word = [&](size_t word) {
    thrust::transform(policy, order.begin(), order.end(), keys.begin(), WordOf{words, width, word});
    thrust::stable_sort_by_key(policy, keys.begin(), keys.end(), order.begin());
  };
  const SameDigest same{words, thrust::raw_pointer_cast(keys.data()), thrust::raw_pointer_cast(order.data()), width};
  const thrust::counting_iterator<uint32_t, System> places(0);

  // One radix sort nearly always does. If two digests differ only later, sort by every word, from the last.
  thrust::sequence(policy, order.begin(), order.end());
  sort_by_word(0);
  if (thrust::count_if(policy, places + 1, places + count, TiedButDifferent{same}) > 0) {
    for (size_t word = width; word-- > 0;) sort_by_word(word);
  }

  // Each digest that has a twin gets the first index of its group as its leader.
  const HasTwin has_twin{same, count};
  const uint32_t kept = thrust::count_if(policy, places, places + count, has_twin);
  if (kept == 0) return {};
  Vector<uint32_t> members(kept), leaders(kept), ends(kept / 2);
  thrust::copy_if(policy, places, places + count, members.begin(), has_twin);
  thrust::transform(policy, members.begin(), members.end(), leaders.begin(), PlaceIfFirst{same});
  thrust::inclusive_scan(policy, leaders.begin(), leaders.end(), leaders.begin(), Later{});
  thrust::transform(policy, leaders.begin(), leaders.end(), leaders.begin(), IndexAt{same.order});
  thrust::transform(policy, members.begin(), members.end(), members.begin(), IndexAt{same.order});
  thrust::stable_sort_by_key(policy, leaders.begin(), leaders.end(), members.begin());

  const EndsGroup ends_group{thrust::raw_pointer_cast(leaders.data()), kept};
  const auto fetch = [](auto begin, auto end) {
    std::vector<uint32_t> values(end - begin);
    thrust::copy(begin, end, values.begin());
    return values;
  };
  Groups groups;
  groups.ends = fetch(ends.begin(), thrust::copy_if(policy, places + 1, places + kept + 1, ends.begin(), ends_group));
  groups.members = fetch(members.begin(), members.end());
  return groups;
}

}  // namespace hopsum::grouping
