#include <omp.h>
#include <thrust/system/omp/execution_policy.h>
#include <thrust/system/omp/vector.h>

#include "dedup/group_thrust.h"

namespace hopsum {
namespace {

template <class T>
using HostVector = thrust::omp::vector<T>;

}  // namespace

Groups group_part_on_host(std::span<const uint64_t> words, size_t width, unsigned threads) {
  const size_t count = words.size() / width;
  omp_set_num_threads(count < 50'000 ? 1 : static_cast<int>(threads));
  return grouping::group_with_thrust<HostVector>(thrust::omp::par, words.data(), count, width);
}

}  // namespace hopsum
