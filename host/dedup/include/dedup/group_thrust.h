// Sort, then reduce by key. The same source runs on a GPU and on the host's cores: `Policy` picks the Thrust system.
#pragma once

#include <thrust/copy.h>
#include <thrust/count.h>
#include <thrust/iterator/constant_iterator.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/discard_iterator.h>
#include <thrust/reduce.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/transform.h>

#include "core/round.h"
#include "dedup/grouping.h"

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

struct MoreThanOne {
  HOPSUM_INLINE bool operator()(uint32_t size) const { return size > 1; }
};

// `words` is in the system's memory.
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

  Vector<uint32_t> sizes(count), kept(count);
  const auto sizes_end = thrust::reduce_by_key(policy, places, places + count, thrust::constant_iterator<uint32_t>(1),
                                               thrust::make_discard_iterator(), sizes.begin(), same)
                             .second;
  const auto fetch = [&](auto end) {
    std::vector<uint32_t> values(end - kept.begin());
    thrust::copy(kept.begin(), end, values.begin());
    return values;
  };
  Groups groups;
  groups.ends = fetch(thrust::copy_if(policy, sizes.begin(), sizes_end, kept.begin(), MoreThanOne{}));
  groups.members =
      fetch(thrust::copy_if(policy, order.begin(), order.end(), places, kept.begin(), HasTwin{same, count}));
  for (size_t group = 1; group < groups.ends.size(); ++group) groups.ends[group] += groups.ends[group - 1];
  return groups;
}

}  // namespace hopsum::grouping
